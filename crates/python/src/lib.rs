//! `amdmem._native`. Results cross as JSON, from which the package makes its dataclasses.

use std::{path::PathBuf, time::Duration};

use amdmem::{DeviceMemory, Options, Runtime, Selector, Size, Snapshot};
use pyo3::{exceptions::PyValueError, import_exception, prelude::*};
use serde_json::json;

import_exception!(amdmem._errors, Error);

/// Turns the library's errors into Python's.
trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for amdmem::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| match error.kind() {
            amdmem::ErrorKind::InvalidInput => PyValueError::new_err(error.to_string()),
            kind => Error::new_err((error.to_string(), kind.as_str())),
        })
    }
}

fn selector(text: &str) -> PyResult<Selector> {
    text.parse().or_raise()
}

#[pyclass(frozen, module = "amdmem._native")]
struct Plan(amdmem::Plan);

#[pymethods]
impl Plan {
    #[new]
    fn new(
        devices: Vec<(String, u64)>,
        buffers: Vec<(String, u64)>,
        host: Option<u64>,
        margin: u64,
    ) -> PyResult<Self> {
        let mut plan = host.into_iter().fold(amdmem::Plan::new().margin(margin), amdmem::Plan::host);
        for (device, bytes) in devices {
            plan = plan.device(selector(&device)?, bytes);
        }
        for (device, bytes) in buffers {
            plan = plan.largest_buffer(selector(&device)?, bytes);
        }
        Ok(Self(plan))
    }
}

#[pyclass(frozen, module = "amdmem._native")]
struct Device(amdmem::Device);

#[pymethods]
impl Device {
    fn identity(&self) -> String {
        json!(self.0).to_string()
    }

    fn memory(&self) -> PyResult<String> {
        Ok(json!(self.0.memory().or_raise()?).to_string())
    }

    fn free(&self) -> PyResult<u64> {
        self.0.free().or_raise()
    }

    fn holders(&self, py: Python<'_>) -> PyResult<String> {
        Ok(json!(py.detach(|| self.0.holders()).or_raise()?).to_string())
    }
}

#[pyclass(frozen, module = "amdmem._native")]
struct Machine(amdmem::Machine);

#[pymethods]
impl Machine {
    #[new]
    fn new(
        py: Python<'_>,
        runtime: &str,
        root: Option<PathBuf>,
        snapshot: Option<PathBuf>,
    ) -> PyResult<Self> {
        let runtime = match runtime {
            "ignore" => Runtime::Ignore,
            "if-started" => Runtime::IfStarted,
            "ask-hip" => Runtime::AskHip,
            "start" => Runtime::Start,
            other => {
                return Err(PyValueError::new_err(format!(
                    "runtime is {other:?}, not ignore, if-started, ask-hip or start"
                )));
            }
        };
        let open = || match snapshot {
            Some(path) => Snapshot::load(path)?.replay(),
            None => root.into_iter().fold(Options::new().runtime(runtime), Options::root).open(),
        };
        py.detach(open).map(Self).or_raise()
    }

    fn devices(&self) -> Vec<Device> {
        self.0.devices().into_iter().map(Device).collect()
    }

    fn device(&self, device: &str) -> PyResult<Device> {
        self.0.device(selector(device)?).map(Device).or_raise()
    }

    fn fit(&self, plan: &Plan) -> PyResult<String> {
        Ok(json!(self.0.fit(&plan.0).or_raise()?).to_string())
    }

    fn room_for(&self, device: &str, rest: &Plan) -> PyResult<u64> {
        self.0.room_for(selector(device)?, &rest.0).or_raise()
    }

    /// Holds the GIL only to run signal handlers and `cancelled`.
    fn wait(
        &self,
        py: Python<'_>,
        plan: &Plan,
        timeout: Option<Duration>,
        cancelled: Py<PyAny>,
    ) -> PyResult<String> {
        let mut raised = None;
        let should_stop = || {
            let answer =
                Python::try_attach(|py| py.check_signals().and_then(|()| cancelled.call0(py)?.is_truthy(py)));
            // With the interpreter shutting down, there is nobody left to wait for.
            answer.unwrap_or(Ok(true)).unwrap_or_else(|error| raised.replace(error).is_none())
        };
        let waited = py.detach(|| self.0.wait(&plan.0, timeout, should_stop)).or_raise()?;
        raised.map_or_else(|| Ok(json!({ "outcome": waited.outcome, "fit": waited.fit, "elapsed": waited.elapsed.as_secs_f64() }).to_string()), Err)
    }
}

fn read(ordinal: Option<usize>) -> PyResult<DeviceMemory> {
    ordinal.map_or_else(DeviceMemory::query_current, DeviceMemory::query_device).or_raise()
}

#[pyfunction]
fn query(ordinal: Option<usize>) -> PyResult<String> {
    Ok(json!(read(ordinal)?).to_string())
}

/// `free`, `usable`, and whether the reading was complete.
#[pyfunction]
fn mem_get_info(ordinal: Option<usize>) -> PyResult<(u64, u64, bool)> {
    read(ordinal).map(|memory| (memory.free(), memory.usable(), memory.is_complete()))
}

#[pyfunction]
fn parse_size(text: &str) -> PyResult<u64> {
    text.parse().map(|Size(bytes)| bytes).or_raise()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Device, Machine, Plan, mem_get_info, parse_size, query};

    #[pymodule_export]
    const DEFAULT_MARGIN: u64 = amdmem::Plan::DEFAULT_MARGIN;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
