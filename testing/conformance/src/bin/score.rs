//! Scores `hipMemGetInfo`, rocm-smi and amdmem on the Linux cases, and prints a Markdown table.

#[cfg(target_os = "linux")]
fn main() {
    use amdmem::DeviceMemory;
    use amdmem_conformance::{cases, hip::Hip, sim::Sim, smi::Smi};
    use serde_json::json;

    const SOURCES: [&str; 3] = ["`hipMemGetInfo`", "`rocm-smi`", "amdmem"];

    if amdmem_conformance::sim::is_inside() {
        // amdmem goes first, so that it reads files alone, as a planner would.
        let ours = DeviceMemory::query().ok().map(|memory| (memory.free(), memory.usable()));
        let smi = Smi::start().vram(0);
        return println!("\n{}", json!([Hip::start().mem_get_info(), smi, ours]));
    }

    println!(
        "Simulated driver; HIP 6.3.3, rocm-smi 7.0.2. Size / free of device 0 in MiB; ✗ is more than 2% and 128 MiB off.\n"
    );
    println!("| case | truth | {} |\n| --- | --- | --- | --- | --- |", SOURCES.join(" | "));
    let cases: Vec<_> = cases::load(cases::CASES, &["linux"])
        .into_iter()
        .filter(|case| case["name"] != cases::UNDECIDED)
        .collect();
    let mut right = [0; 3];
    for case in &cases {
        let sim = Sim::new(&cases::description(case)).with_real_rocm();
        let output = sim.command(std::env::current_exe().unwrap()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let answers: [Option<(u64, u64)>; 3] = serde_json::from_str(text.lines().last().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{output:?}"));
        let [true_size, true_free] =
            ["total", "free"].map(|key| case["gpus"][0]["truth"][key].as_u64().unwrap());
        let mut row =
            format!("| {} | {} / {} |", case["name"].as_str().unwrap(), true_size >> 20, true_free >> 20);
        for (answer, right) in answers.into_iter().zip(&mut right) {
            let is_right = answer
                .is_some_and(|(free, size)| cases::agrees(size, true_size) && cases::agrees(free, true_free));
            *right += usize::from(is_right);
            let figures =
                answer.map_or("none".to_owned(), |(free, size)| format!("{} / {}", size >> 20, free >> 20));
            row += &format!(" {figures}{} |", if is_right { "" } else { " ✗" });
        }
        println!("{row}");
    }
    println!(
        "| **right, of {}** | | {} |",
        cases.len(),
        right.map(|count| format!("**{count}**")).join(" | ")
    );
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("the simulator needs Linux");
}
