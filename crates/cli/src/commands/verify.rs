//! `amdmem verify`. A child process allocates, and the parent shows its progress and its report.

use amdmem::{__run::without_folders, Device, Options, Runtime, Size, Snapshot, VerifyOptions};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::{
    arguments::{Global, VerifyArguments},
    child::{self, Check, Message, Report},
    outcome::{Failure, Outcome, Status},
    output::{merge, print, print_json},
    page::{BAD, BOLD, Cell, GOOD, Page, cell},
};

pub fn run(global: &Global, arguments: &VerifyArguments) -> Outcome {
    if global.in_child {
        return child::serve(|| allocate(arguments));
    }
    let device = Options::new().open()?.device(arguments.device.clone())?;
    let (report, snapshot) = supervise(global, arguments)?;
    let snapshot = match snapshot {
        Some(json) => json,
        None => Snapshot::record(&Options::new())?.to_json(),
    };
    if global.json {
        // The device's UUID is a serial number, and this report is meant to be posted.
        let identity = merge(json!(device), json!({ "uuid": null }));
        let snapshot = serde_json::from_str::<Value>(&snapshot).ok();
        print_json(merge(json!(report), json!({ "device": identity, "snapshot": snapshot })))?;
    } else {
        show(&device, &report, &snapshot)?;
    }
    Ok(Status::answer(report.passed))
}

/// Runs the child. Returns its report, and its snapshot if it lived long enough to send one.
fn supervise(global: &Global, arguments: &VerifyArguments) -> Outcome<(Report, Option<String>)> {
    let mut words = vec![
        "verify".to_owned(),
        arguments.device.to_string(),
        format!("--reserve={}B", arguments.reserve.0),
    ];
    words.extend(arguments.past_free.then(|| "--past-free".to_owned()));

    let style =
        ProgressStyle::with_template("Allocating [{wide_bar}] {binary_bytes} of {binary_total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (mut snapshot, mut answer) = (None, None);
    let ending = child::run(&words, global.runtime_timeout, |message| match message {
        Message::Answers(_) => {}
        Message::Snapshot(json) => snapshot = Some(json),
        Message::Progress { allocated, target } => {
            bar.set_length(target);
            bar.set_position(allocated);
        }
        Message::Verified(report) => answer = Some(Ok(report)),
        Message::Failed(cause) => answer = Some(Err(cause)),
    });
    let allocated = bar.position();
    bar.finish_and_clear();

    match answer {
        Some(Ok(report)) => Ok((report, snapshot)),
        Some(Err(cause)) => Err(Failure { status: Status::NoGpu, message: without_folders(&cause) }),
        None => Ok((report_of_lost_child(allocated, &child::why_no_answer(ending)), snapshot)),
    }
}

fn report_of_lost_child(allocated: u64, cause: &str) -> Report {
    let detail = format!("With {} allocated, {cause}.", Size(allocated));
    Report {
        passed: false,
        checked_anything: true,
        free: None,
        allocated,
        stopped_by: "runtime".to_owned(),
        checks: vec![Check { name: "runtime".to_owned(), passed: false, detail }],
    }
}

fn show(device: &Device, report: &Report, snapshot: &str) -> Outcome<bool> {
    let verdict = || match (report.passed, report.checked_anything) {
        (true, _) => Cell("Verification passed".into(), GOOD),
        (false, true) => Cell("Verification FAILED".into(), BAD),
        (false, false) => Cell("Nothing could be checked".into(), BOLD),
    };
    let mut page = Page::new();
    page.heading(device);
    page.paragraph(verdict(), concat!(" (amdmem ", env!("CARGO_PKG_VERSION"), ")"));
    page.gap();
    for Check { name, passed, detail } in &report.checks {
        let label = if *passed {
            cell(format!("ok     {name:<11}"))
        } else if !report.checked_anything
            && ![amdmem::Check::FILES, amdmem::Check::RELEASE].contains(&name.as_str())
        {
            cell(format!("-      {name:<11}"))
        } else {
            Cell(format!("FAILED {name:<11}"), BAD)
        };
        page.paragraph(label, detail);
    }
    page.print()?;
    print(&format!("\n```json\n{snapshot}```\n"))?;

    // The snapshot has scrolled the verdict off the screen, so it is repeated.
    let mut page = Page::new();
    page.paragraph(
        verdict(),
        ". Please attach all of this to a bug report; the snapshot holds no names or serial numbers.",
    );
    page.print()
}

/// The child's work.
fn allocate(arguments: &VerifyArguments) -> amdmem::Result<Message> {
    let options = Options::new().runtime(Runtime::Start);
    child::send(&Message::Snapshot(Snapshot::record(&options)?.to_json()));

    let mut limits = VerifyOptions::default();
    limits.host_reserve = arguments.reserve.0;
    limits.past_free = arguments.past_free;
    let device = options.open()?.device(arguments.device.clone())?;
    let verification = device.verify(limits, |progress| {
        child::send(&Message::Progress { allocated: progress.allocated, target: progress.target })
    })?;
    Ok(Message::Verified(verification.into()))
}
