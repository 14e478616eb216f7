//! Which inputs a poll needs. Each test may use what the poll has read so far.

use super::{pool::Pool, reading::Reading};
use crate::{
    facts::{Fault, amdgpu::Power},
    rules::{bounds::Bounds, driver::Inputs},
    types::MIB,
};

/// A doubt about less than this is within the figures' accuracy.
const NEGLIGIBLE: u64 = 128 * MIB;

impl Reading {
    pub fn needs_vram_used(&self, inputs: Inputs) -> bool {
        inputs == Inputs::All || matches!(self.profile.pool, Pool::Vram | Pool::Partition | Pool::Either)
    }

    pub fn needs_power(&self) -> bool {
        let profile = &self.profile;
        profile.pool == Pool::Vram
            && !profile.integrated
            && (profile.may_sleep || self.sample.runtime.is_none())
    }

    pub fn needs_gtt_used(&self, inputs: Inputs) -> bool {
        inputs == Inputs::All || self.profile.pool.draws_on_host() || self.may_be_asleep()
    }

    fn may_be_asleep(&self) -> bool {
        !matches!(self.sample.power, Ok(Power::Awake) | Err(Fault::NotRead | Fault::NotRecorded))
    }

    /// Where the power state is unknown, the sign of sleep is more in GTT than in VRAM.
    pub fn needs_moved_out(&self) -> bool {
        let looks_asleep =
            || self.gtt_used().unwrap_or(0) > self.vram_counter().unwrap_or(0).saturating_add(NEGLIGIBLE);
        self.sample.power == Ok(Power::Asleep) || (self.may_be_asleep() && looks_asleep())
    }

    /// The scan of KFD's processes is costly, and a runtime's figure replaces it. That figure knows nothing of peers,
    /// of a GTT that is smaller than KFD's limit, or of who holds what in a cgroup.
    pub fn needs_kfd_use(&self, inputs: Inputs) -> bool {
        let profile = &self.profile;
        profile.in_kfd
            && (inputs == Inputs::All
                || self.runtime_available().is_none()
                || profile.peer_group.is_some()
                || profile.gtt_limit < profile.kfd_limit
                || self.sample.dmem.is_some())
    }

    pub fn needs_unlisted_use(&self) -> bool {
        self.guesses_at_compute_processes() && self.outside_kfd_files() > NEGLIGIBLE
    }

    fn guesses_at_compute_processes(&self) -> bool {
        self.runtime_available().is_none()
            && self.sample.kfd_use.is_ok_and(|kfd_use| kfd_use.processes.count > 0)
    }

    /// How much RAM would leave the figures as they are; `None` if RAM does not bear on them.
    pub fn ram_needed(&self, inputs: Inputs, pool: &Bounds) -> Option<u64> {
        match inputs {
            Inputs::All => Some(u64::MAX),
            _ if self.profile.pool.draws_on_host() => Some(pool.obtainable),
            _ => Some(pool.obtainable - pool.free).filter(|&evicted| evicted > NEGLIGIBLE / 2),
        }
    }

    /// Whether pinned memory could bind, if all anonymous memory were that.
    pub fn needs_kfd_ram_use(&self, inputs: Inputs, pool: &Bounds) -> bool {
        let could_bind = || {
            let anonymous = self.sample.ram.ok().and_then(|ram| ram.anonymous).unwrap_or(u64::MAX);
            let in_gtt = self.gtt_used().unwrap_or(0).saturating_add(self.other_cards_gtt().unwrap_or(0));
            self.profile.machine.kfd_ram.saturating_sub(anonymous).saturating_sub(in_gtt)
                < self.beyond_pool(*pool).obtainable
        };
        inputs == Inputs::All
            || (self.profile.pool.draws_on_host() && self.guesses_at_compute_processes() && could_bind())
    }
}
