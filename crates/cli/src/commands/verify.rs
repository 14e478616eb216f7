//! `amdmem verify`. A child allocates and reports in JSON lines; the parent shows them.

use amdmem::{Options, Runtime, Size, Snapshot, VerifyOptions};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::{
    arguments::{Global, VerifyArguments},
    child,
    outcome::{Failure, Outcome, Status},
    output::{merge, print, print_json},
    page::{BAD, Cell, GOOD, Page, cell},
};

pub fn run(global: &Global, arguments: &VerifyArguments) -> Outcome {
    super::needs_this_machine("verify", global)?;
    if global.in_child {
        return allocate(arguments);
    }
    let device = Options::new().open()?.device(arguments.device.clone())?;
    let mut words = vec![
        "verify".to_owned(),
        arguments.device.to_string(),
        format!("--reserve={}B", arguments.reserve.0),
    ];
    words.extend(arguments.past_free.then(|| "--past-free".to_owned()));

    let style =
        ProgressStyle::with_template("Allocating [{wide_bar}] {binary_bytes} of {binary_total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let mut told = json!({});
    let ending = child::run(&words, global.runtime_timeout, |line| {
        told = merge(told.take(), serde_json::from_str(line).unwrap_or_default());
        if let Some((allocated, target)) = told["allocated"].as_u64().zip(told["target"].as_u64()) {
            bar.set_length(target);
            bar.set_position(allocated);
        }
    });
    bar.finish_and_clear();

    if let Some(message) = told["error"].as_str() {
        return Err(Failure { status: Status::NoGpu, message: message.to_owned() });
    }
    let result = match (told["result"].take(), ending) {
        (Value::Null, ending) => {
            let allocated = told["allocated"].as_u64().unwrap_or(0);
            let detail = format!(
                "With {} allocated, {}.",
                Size(allocated),
                ending.err().unwrap_or_else(|| "the child gave no result".to_owned())
            );
            json!({ "passed": false, "allocated": allocated, "stopped_by": "runtime", "checks": [{ "name": "runtime", "passed": false, "detail": detail }] })
        }
        (result, _) => result,
    };
    let snapshot = Snapshot::parse(told["snapshot"].to_string().as_bytes())
        .or_else(|_| Snapshot::record(&Options::new()))?
        .to_json();

    if global.json {
        // The device's UUID is a serial number, and this report is meant to be posted.
        let identity = merge(json!(device), json!({ "uuid": null }));
        print_json(merge(
            result.clone(),
            json!({ "device": identity, "snapshot": serde_json::from_str::<Value>(&snapshot).ok() }),
        ))?;
    } else {
        let mut page = Page::new();
        page.heading(&device);
        show(&mut page, &result);
        page.print()?;
        print(&format!("\n```json\n{snapshot}```\n"))?;
        // The snapshot is long, so the verdict comes again where the eye is.
        let mut page = Page::new();
        page.paragraph(
            verdict(&result),
            ". Please attach all of this to a bug report; the snapshot holds no names or serial numbers.",
        );
        page.print()?;
    }
    Ok(Status::answer(result["passed"] == true))
}

fn verdict(result: &Value) -> Cell {
    if result["passed"] == true {
        Cell("Verification passed".into(), GOOD)
    } else {
        Cell("Verification FAILED".into(), BAD)
    }
}

fn show(page: &mut Page, result: &Value) {
    page.paragraph(verdict(result), concat!(" (amdmem ", env!("CARGO_PKG_VERSION"), ")"));
    page.gap();
    for check in result["checks"].as_array().into_iter().flatten() {
        let name = check["name"].as_str().unwrap_or_default();
        let label = if check["passed"] == true {
            cell(format!("ok     {name:<11}"))
        } else {
            Cell(format!("FAILED {name:<11}"), BAD)
        };
        page.paragraph(label, check["detail"].as_str().unwrap_or_default());
    }
}

/// The child's side. If the parent has gone, it exits, which releases everything.
fn allocate(arguments: &VerifyArguments) -> Outcome {
    let tell = |message: Value| {
        if !print(&format!("\n{message}\n")).unwrap_or(false) {
            std::process::exit(Status::No as i32);
        }
    };
    let attempt = || {
        let options = Options::new().runtime(Runtime::Start);
        tell(
            json!({ "snapshot": serde_json::from_str::<Value>(&Snapshot::record(&options)?.to_json()).ok() }),
        );
        let mut limits = VerifyOptions::default();
        (limits.host_reserve, limits.past_free) = (arguments.reserve.0, arguments.past_free);
        let device = options.open()?.device(arguments.device.clone())?;
        device.verify(limits, |progress| {
            tell(json!({ "allocated": progress.allocated, "target": progress.target }))
        })
    };
    tell(attempt().map_or_else(
        |error: amdmem::Error| json!({ "error": error.to_string() }),
        |result| json!({ "result": result }),
    ));
    Ok(Status::Success)
}
