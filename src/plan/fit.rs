//! Does it fit, and when will it?

use std::time::Duration;

use super::{
    answer::Fit,
    ledger::Payer,
    request::Plan,
    waiting::{Waited, look_until},
    weigh::ResolvedPlan,
};
use crate::{
    allocator::Allocator,
    claim::reading::standing,
    error::Result,
    machine::handle::Machine,
    selector::Selector,
    size::{Size, is_clearly_more},
};

impl Machine {
    /// Whether a plan fits now, evicting nobody. Memory that several parts draw on is spent once, and what
    /// other processes have [claimed](Self::claim) is left alone.
    ///
    /// # Errors
    /// Those of [`device`](Self::device) and of a poll. `PermissionDenied` or `NoSuchDevice` for a device that does not
    /// [support](crate::Device::supports) what is asked of it. If a limit on the plan cannot be read and no other
    /// limit refuses it, the error names that limit: a yes would be a guess. `Io` if the claims cannot be read.
    pub fn fit(&self, plan: &Plan) -> Result<Fit> {
        let plan = ResolvedPlan::new(self, plan)?;
        let mut fit = plan.fit(&standing(self, true)?)?;
        if !fit.fits {
            let for_hip = plan.devices.iter().filter(|((_, allocator), _)| *allocator == Allocator::Hip);
            for (&(place, _), bytes) in for_hip {
                fit.caveats.extend(self.vulkan_hint(place, bytes.saturating_add(plan.margin)));
            }
        }
        Ok(fit)
    }

    /// How many more bytes one device could take, beside everything in `rest` and its margin.
    ///
    /// # Errors
    /// Those of [`fit`](Self::fit).
    pub fn room_for(&self, device: impl Into<Selector>, rest: &Plan) -> Result<u64> {
        self.room_for_allocator(device, Allocator::Hip, rest)
    }

    /// Like [`room_for`](Self::room_for), for another way to allocate.
    ///
    /// # Errors
    /// Those of [`fit`](Self::fit).
    pub fn room_for_allocator(
        &self,
        device: impl Into<Selector>,
        allocator: Allocator,
        rest: &Plan,
    ) -> Result<u64> {
        let payer = (self.select(&device.into())?.0, allocator);
        self.room_beside(ResolvedPlan::new(self, rest)?, payer)
    }

    pub(crate) fn room_beside(&self, mut rest: ResolvedPlan<'_>, payer: Payer) -> Result<u64> {
        rest.add(payer, 0)?;
        rest.room_for(Some(payer), &standing(self, true)?)
    }

    /// How many more bytes of ordinary memory the host could take, beside everything in `rest` and its margin.
    ///
    /// # Errors
    /// Those of [`fit`](Self::fit).
    pub fn room_for_host(&self, rest: &Plan) -> Result<u64> {
        let mut plan = ResolvedPlan::new(self, rest)?;
        plan.host.get_or_insert(0);
        plan.room_for(None, &standing(self, true)?)
    }

    /// Blocks until a plan fits, looking every 40 ms. It returns at once if the plan can never fit.
    ///
    /// `cancelled` is called at each look, and ends the wait by returning `true`.
    ///
    /// ```
    /// let machine = amdmem::Snapshot::load("examples/snapshots/rx9060xt.json")?.replay()?;
    /// use std::sync::atomic::{AtomicBool, Ordering};
    ///
    /// let shutting_down = AtomicBool::new(false);
    /// let plan = amdmem::Plan::new().device(0, 20 << 30);
    /// let waited = machine.wait(&plan, None, || shutting_down.load(Ordering::Relaxed))?;
    /// assert_eq!(waited.outcome, amdmem::WaitOutcome::Impossible); // The card has 16 GiB.
    /// # Ok::<(), amdmem::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`fit`](Self::fit).
    pub fn wait(
        &self,
        plan: &Plan,
        timeout: Option<Duration>,
        cancelled: impl FnMut() -> bool,
    ) -> Result<Waited> {
        let plan = ResolvedPlan::new(self, plan)?;
        look_until(timeout, cancelled, || plan.fit(&standing(self, true)?))
    }

    fn vulkan_hint(&self, place: usize, needed: u64) -> Option<String> {
        let device = self
            .all()
            .get(place)
            .filter(|device| device.is_integrated() && device.supports(Allocator::Vulkan))?;
        let (hip, vulkan) = (device.free().ok()?, device.memory_for(Allocator::Vulkan).ok()?);
        let helps = is_clearly_more(vulkan.free(), hip) || (hip + 1..=vulkan.free()).contains(&needed);
        (vulkan.is_complete() && helps).then(|| {
            format!(
                "{}: this is for HIP; a Vulkan program would have {} free (--for vulkan).",
                device.label(),
                Size(vulkan.free())
            )
        })
    }
}
