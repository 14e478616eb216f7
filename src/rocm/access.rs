//! Whether HIP can use a device from this process, and if not, why.

use super::{environment::Environment, masks};
use crate::{
    error::{Error, ErrorKind},
    fact::Fault,
    finding::{Finding, codes},
    selector::Selector,
};

const CONTAINER: &str = "In a container, pass the devices in: --device /dev/kfd --device /dev/dri.";

const NOT_IN_KFD: &str = "Most often the card needs PCIe atomics, which a slot behind the chipset, a riser or a virtual machine may lack; or else the chip is too old or too new for this kernel. sudo dmesg | grep -i kfd says which. Move the card to a slot on the processor, or use an engine with Vulkan, for which amdmem --for vulkan has figures.";

/// What to do about a device node that cannot be opened.
pub(crate) fn way_to_a_node(fault: Fault) -> &'static str {
    match fault {
        Fault::Denied => {
            "Add the user to the group that owns it (render or video), and log in again; start a container with --group-add and that group's number on the host."
        }
        _ => CONTAINER,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HipAccess {
    Open,
    /// A mask hides it, or the runtime left it out.
    Hidden,
    NoTopology(Fault),
    NotInKfd,
    /// KFD lets no process in.
    KfdLocked,
    /// The device cgroup keeps its KFD node unreadable.
    NodeForbidden,
    Kfd(Fault),
    RenderNode(u64, Fault),
}

impl HipAccess {
    pub fn is_permission(self) -> bool {
        matches!(
            self,
            Self::NodeForbidden
                | Self::NoTopology(Fault::Denied | Fault::Forbidden)
                | Self::Kfd(Fault::Denied | Fault::Forbidden)
                | Self::RenderNode(_, Fault::Denied | Fault::Forbidden)
        )
    }

    /// Whether no process at all can have HIP's memory on the device.
    pub fn is_closed_to_all(self) -> bool {
        matches!(self, Self::NotInKfd | Self::KfdLocked)
    }

    /// As for a GPU that was not passed into a container.
    pub fn is_withheld(self) -> bool {
        matches!(self, Self::NodeForbidden | Self::RenderNode(_, Fault::Missing | Fault::Forbidden))
    }

    pub fn finding(self) -> Option<Finding> {
        let device_node =
            |path: &str, fault| (format!("{path} cannot be opened ({fault})"), way_to_a_node(fault));
        let (cause, remedy) = match self {
            Self::Open => return None,
            Self::Hidden => {
                let message = "HIP does not list this device: a *_VISIBLE_DEVICES mask hides it, or the runtime left it out.";
                return Some(Finding::new(codes::HIP_HIDDEN, message));
            }
            Self::NoTopology(fault) => (
                format!("KFD's topology in /sys/class/kfd cannot be read ({fault})"),
                "Use a kernel built with CONFIG_HSA_AMD, and in a container mount /sys.",
            ),
            Self::NotInKfd => ("amdgpu drives it but KFD does not list it".to_owned(), NOT_IN_KFD),
            Self::KfdLocked => (
                "a GPU was unbound or unplugged here, which before Linux 7.0 locks KFD for good, and no runtime has started to show otherwise".to_owned(),
                "Restart the machine. If HIP works all the same, start it before amdmem reads the device, or pass --start-runtime.",
            ),
            Self::NodeForbidden => ("a device cgroup denies its KFD node".to_owned(), CONTAINER),
            Self::Kfd(fault) => device_node("/dev/kfd", fault),
            Self::RenderNode(minor, fault) => device_node(&format!("/dev/dri/renderD{minor}"), fault),
        };
        let finding =
            Finding::new(codes::HIP_UNREACHABLE, format!("This device is out of HIP's reach: {cause}."));
        Some(finding.with_remedy(remedy))
    }
}

/// The error for a selector that matched none of these devices.
pub(crate) fn no_such_device(
    selector: &Selector,
    devices: &[(String, HipAccess)],
    environment: &Environment,
) -> Error {
    let count = devices.iter().filter(|(_, access)| *access == HipAccess::Open).count();
    let Selector::Ordinal(_) = selector else {
        let names: Vec<_> = devices.iter().map(|(name, _)| name.as_str()).collect();
        return Error::new(
            ErrorKind::NoSuchDevice,
            format!("no AMD GPU is {selector}; there are: {}", names.join(", ")),
        );
    };
    let mut message =
        format!("there is no HIP device {selector}: HIP sees {count} of the {} AMD GPUs here", devices.len());
    for (name, value) in
        [masks::ROCR, masks::HIP, masks::CUDA].into_iter().filter_map(|name| environment.get_key_value(name))
    {
        message += &format!(", with {name}={value:?}");
    }
    let barred = devices.iter().find(|(_, access)| !matches!(access, HipAccess::Open | HipAccess::Hidden));
    if let Some((name, finding)) = barred.and_then(|(name, access)| Some((name, access.finding()?))) {
        message += &format!(". {name}: {finding}");
    }
    let denied = count == 0 && barred.is_some_and(|(_, access)| access.is_permission());
    Error::new(if denied { ErrorKind::PermissionDenied } else { ErrorKind::NoSuchDevice }, message)
}
