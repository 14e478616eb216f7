//! Finds AMD's adapters under WSL2 and Windows.

use crate::{
    Error, ErrorKind, Result,
    facts::{Fault, Platform, wddm::Adapter},
    rules,
    sources::{files::Files, fork, wddm},
};

/// Other vendors' handles are closed here.
#[inline(never)] // Its buffers would cost Linux several pages of stack.
pub(super) fn open_adapters(files: &Files, platform: Platform) -> Result<(Vec<Adapter>, Vec<wddm::Handle>)> {
    if fork::in_child() {
        return Err(crate::device::forked_under_wsl());
    }
    let handles = wddm::open_adapters().map_err(|failure| match (failure, files.device_access("/dev/dxg")) {
        (wddm::Failure::Library(cause), _) if platform == Platform::Wsl => Error::new(
            ErrorKind::Unreadable,
            format!("/dev/dxg exists but libdxcore.so does not load ({cause}); in a container, add -v /usr/lib/wsl/lib:/usr/lib/wsl/lib"),
        ),
        (wddm::Failure::Library(cause), _) => Error::new(ErrorKind::Unreadable, format!("cannot load {cause}")),
        (_, Err(fault @ (Fault::Denied | Fault::Forbidden))) => Error::unreadable("/dev/dxg", fault),
        (wddm::Failure::Enumeration(fault), _) => Error::new(
            ErrorKind::Unreadable,
            format!("cannot list adapters with D3DKMTEnumAdapters2 ({fault}); update Windows and the display driver"),
        ),
    })?;
    let ids: Vec<_> = handles.iter().map(wddm::Handle::ids).collect();
    let of_amd =
        handles.into_iter().zip(&ids).filter(|(_, ids)| ids.is_ok_and(|ids| ids.vendor == rules::wddm::AMD));
    let (adapters, handles): (Vec<_>, Vec<_>) = of_amd
        .map(|(handle, _)| (handle.answers(), handle))
        .filter(|(adapter, _)| rules::wddm::is_amd_gpu(adapter))
        .unzip();
    match ids.iter().find_map(|ids| ids.err()) {
        Some(fault) if adapters.is_empty() => {
            Err(Error::unreadable("an adapter's vendor from D3DKMTQueryAdapterInfo", fault))
        }
        _ => Ok((adapters, handles)),
    }
}
