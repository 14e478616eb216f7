//! Gives the examples a machine to look at, with HIP's own figures: this one, or else the built-in ones.

use std::{env, error::Error, io::Write, process::Command};

use amdmem::{ErrorKind, Machine, Options, Runtime, Snapshot};

const BUILT_IN: [(&str, &[u8]); 5] = [
    ("RX 7900 XTX under WSL2", include_bytes!("../snapshots/rx7900xtx-wsl.json")),
    ("The same card and moment under Windows", include_bytes!("../snapshots/rx7900xtx-windows.json")),
    ("Strix Halo with 96 GiB of GTT", include_bytes!("../snapshots/strix-halo.json")),
    ("Strix Halo with a 96 GiB carve-out", include_bytes!("../snapshots/strix-halo-carveout.json")),
    ("RX 9060 XT in a host with 16 GB of RAM", include_bytes!("../snapshots/rx9060xt.json")),
];

const CHILD: &str = "--record-with-runtime";

/// Each machine comes with a title.
pub fn machines(out: &mut impl Write) -> Result<Vec<(String, Machine)>, Box<dyn Error>> {
    if env::args().any(|argument| argument == CHILD) {
        writeln!(out, "\n{}", Snapshot::record(&Options::new().runtime(Runtime::Start))?.to_json())?;
        std::process::exit(0);
    }
    match Machine::open() {
        Ok(files_only) => {
            // A broken runtime can crash, so a child starts it and sends back what it saw.
            let child = Command::new(env::current_exe()?).arg(CHILD).output()?;
            let machine = match Snapshot::parse(&child.stdout).and_then(|snapshot| snapshot.replay()) {
                Ok(with_runtime) => with_runtime,
                Err(_) => {
                    writeln!(out, "HIP did not start ({}).", child.status)?;
                    files_only
                }
            };
            Ok(vec![("This machine".to_owned(), machine)])
        }
        Err(error) if error.kind() == ErrorKind::NoGpu => {
            writeln!(out, "This machine: {error}.\n")?;
            writeln!(
                out,
                "Replaying built-in snapshots instead. They are reconstructed from public reports, not"
            )?;
            writeln!(out, "recorded on hardware.")?;
            let replay =
                |(title, bytes)| Ok((format!("{title} (reconstructed)"), Snapshot::parse(bytes)?.replay()?));
            BUILT_IN.into_iter().map(replay).collect()
        }
        Err(error) => Err(error.into()),
    }
}
