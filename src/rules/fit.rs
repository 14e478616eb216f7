//! Charges a plan's parts to the pools that they draw on, so that shared memory is spent once.

use std::fmt;

use super::{
    pools::{Draw, PoolId, SharedPool, in_dedicated},
    reading::Reading,
};
use crate::{
    facts::host::HostRam,
    types::{Allocator, Error, Fit, PciAddress, PoolFit, Result},
};

/// A device's place in the machine, and an allocator.
pub(crate) type Payer = (usize, Allocator);

/// What a sentence calls a device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeviceName {
    pub hip_ordinal: Option<usize>,
    pub pci: Option<PciAddress>,
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.hip_ordinal, self.pci) {
            (Some(ordinal), _) => write!(f, "device {ordinal}"),
            (None, Some(pci)) => write!(f, "device {pci}"),
            (None, None) => f.write_str("device"),
        }
    }
}

impl DeviceName {
    fn with(self, allocator: Allocator) -> String {
        match allocator {
            Allocator::Hip => self.to_string(),
            Allocator::Vulkan => format!("{self} (Vulkan)"),
            allocator => format!("{allocator} memory"),
        }
    }
}

/// What is asked of one device through one allocator.
pub(crate) struct Demand {
    pub payer: Payer,
    pub device: DeviceName,
    pub reading: Reading,
    /// By the plan; `None` where only others' claims ask for anything.
    pub bytes: Option<u64>,
    pub largest_buffer: u64,
    /// By others, and not yet allocated.
    pub claimed: u64,
}

/// The ordinary memory that is asked of the host.
#[derive(Clone, Copy, Default)]
pub(crate) struct HostDemand {
    pub bytes: Option<u64>,
    pub claimed: u64,
}

impl Demand {
    fn name(&self) -> String {
        self.device.with(self.payer.1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Own(Payer, DeviceName),
    Buffer(Payer, DeviceName),
    Shared(PoolId),
    HostRam,
    Cgroup,
}

impl Key {
    fn kind_and_name(self) -> (&'static str, String) {
        match self {
            Self::Own((_, allocator), device) => (PoolFit::DEVICE, device.with(allocator)),
            Self::Buffer((_, allocator), device) => {
                (PoolFit::LARGEST_BUFFER, format!("one buffer on {}", device.with(allocator)))
            }
            Self::Shared(pool) => (PoolFit::SHARED, pool.to_string()),
            Self::HostRam => (PoolFit::HOST, "host RAM".to_owned()),
            Self::Cgroup => (PoolFit::CGROUP, "memory cgroup".to_owned()),
        }
    }
}

struct Account {
    key: Key,
    free: u64,
    /// The most that `free` can become.
    size: u64,
    requested: u64,
    claimed: u64,
    /// The plan's parts that draw on it, each with how much more it could take before it does.
    payers: Vec<(Payer, u64)>,
    /// Whether it can say more than the payers' own figures do.
    matters: bool,
    /// Whether it is asked to keep the margin even if nothing else is asked of it.
    keeps_margin: bool,
}

impl Account {
    fn new(key: Key, free: u64, size: u64) -> Self {
        Self {
            key,
            free,
            size,
            requested: 0,
            claimed: 0,
            payers: Vec::new(),
            matters: false,
            keeps_margin: false,
        }
    }

    fn charge(&mut self, demand: &Demand, split: Split, draw: Draw) {
        let (requested, claimed) = split.part(demand, draw);
        self.claimed = self.claimed.saturating_add(claimed);
        // A claim through the plan's own device and allocator shows in that one's account already.
        self.matters |= claimed > 0 && (demand.bytes.is_none() || draw != Draw::All);
        if demand.bytes.is_some() {
            self.requested = self.requested.saturating_add(requested);
            // Dedicated memory is no limit, since what does not fit there overflows.
            let before = match draw {
                Draw::All => 0,
                Draw::Dedicated => u64::MAX,
                Draw::Overflow => split.room_left,
            };
            self.payers.push((demand.payer, before));
            self.matters |= self.payers.len() > 1 || (draw == Draw::Overflow && split.loses_room);
            self.keeps_margin |= draw == Draw::All || (draw == Draw::Overflow && requested > 0);
        }
    }
}

/// How a demand divides between dedicated memory and its overflow.
#[derive(Clone, Copy, Default)]
struct Split {
    claimed: u64,
    requested: u64,
    room_left: u64,
    /// The demand gets less of dedicated memory than its reading shows free.
    loses_room: bool,
}

impl Split {
    fn part(self, demand: &Demand, draw: Draw) -> (u64, u64) {
        let bytes = demand.bytes.unwrap_or(0);
        match draw {
            Draw::All => (bytes, demand.claimed),
            Draw::Dedicated => (self.requested, self.claimed),
            Draw::Overflow => (bytes - self.requested, demand.claimed - self.claimed),
        }
    }
}

pub(crate) struct Accounts {
    accounts: Vec<Account>,
    margin: u64,
    pub caveats: Vec<String>,
    /// An input that bounds some device's `free` could not be read, so a yes would be a guess.
    unknown_bound: Option<Error>,
}

impl Accounts {
    /// `demands` are in the order of their payers, so `hipMalloc` has its carve-out before Vulkan takes the rest.
    pub fn new(
        demands: &[Demand],
        host: HostDemand,
        margin: u64,
        ram: impl FnOnce() -> HostRam,
    ) -> Result<Self> {
        let mut accounts = Self { accounts: Vec::new(), margin, caveats: Vec::new(), unknown_bound: None };
        let splits: Vec<_> = demands.iter().map(|demand| accounts.charge_device(demand)).collect();
        let on_host = || {
            demands
                .iter()
                .zip(&splits)
                .filter_map(|(demand, split)| Some((demand, *split, demand.reading.driver().draw_on_host()?)))
        };
        let is_asked = host.bytes.is_some() || on_host().any(|(demand, ..)| demand.bytes.is_some());
        let loses_room = on_host().any(|(_, split, _)| split.loses_room);
        if is_asked && (host.bytes.is_some() || host.claimed > 0 || on_host().count() > 1 || loses_room) {
            accounts.charge_host(host, on_host(), ram())?;
        }
        accounts.accounts.retain(|account| {
            account.matters && (account.keeps_margin || account.requested > 0 || !account.payers.is_empty())
        });
        Ok(accounts)
    }

    fn charge_device(&mut self, demand: &Demand) -> Split {
        let (reading, pools) = (&demand.reading, demand.reading.driver().shared_pools());
        let split = self.split(demand, &pools);
        if demand.bytes.is_some() {
            let mut own = Account::new(
                Key::Own(demand.payer, demand.device),
                reading.bounds.free,
                reading.free_when_idle(),
            );
            own.charge(demand, split, Draw::All);
            self.accounts.push(Account { matters: true, ..own });
            self.check_buffer(demand);
            self.unknown_bound = self.unknown_bound.take().or_else(|| reading.driver().incompleteness());
            self.caveats.extend(
                reading.doubts().iter().map(|doubt| format!("{}: {}", demand.name(), doubt.message())),
            );
        }
        for SharedPool { id, free, size, draw } in pools {
            let key = Key::Shared(id);
            if let Some(account) = self.accounts.iter_mut().find(|account| account.key == key) {
                account.free = account.free.min(free);
                account.charge(demand, split, draw);
            } else {
                let mut account = Account::new(key, free, size);
                account.charge(demand, split, draw);
                self.accounts.push(account);
            }
        }
        split
    }

    fn split(&self, demand: &Demand, pools: &[SharedPool]) -> Split {
        let Some(free) = demand.reading.driver().dedicated_free() else { return Split::default() };
        let dedicated = pools.iter().find(|pool| pool.draw == Draw::Dedicated);
        let earlier = dedicated
            .and_then(|pool| self.accounts.iter().find(|account| account.key == Key::Shared(pool.id)));
        let taken = earlier.map_or(0, |account| {
            let margin = if account.keeps_margin { self.margin } else { 0 };
            account.requested.saturating_add(account.claimed).saturating_add(margin)
        });
        let room = free.saturating_sub(taken);
        let claimed = demand.claimed.min(room);
        let buffer = if demand.payer.1 == Allocator::Vulkan { demand.largest_buffer } else { 0 };
        let requested = in_dedicated(demand.bytes.unwrap_or(0), room - claimed, buffer);
        let room_left = (room - claimed - requested) / buffer.max(1) * buffer.max(1);
        Split { claimed, requested, room_left, loses_room: taken > 0 || buffer > 0 }
    }

    fn check_buffer(&mut self, demand: &Demand) {
        match demand.reading.largest_allocation() {
            _ if demand.largest_buffer == 0 => {}
            Some(limit) => {
                // KFD's limit on one host buffer is what it has left, which can rise.
                let size =
                    if demand.payer.1.takes_process_memory() { demand.reading.bounds.usable } else { limit };
                let account = Account::new(Key::Buffer(demand.payer, demand.device), limit, size);
                self.accounts.push(Account { requested: demand.largest_buffer, matters: true, ..account });
            }
            None => self.caveats.push(format!(
                "{}: the largest single allocation is unknown, so the buffer was not checked.",
                demand.name()
            )),
        }
    }

    fn charge_host<'a>(
        &mut self,
        host: HostDemand,
        devices: impl Iterator<Item = (&'a Demand, Split, Draw)>,
        ram: HostRam,
    ) -> Result<()> {
        let available = ram.require_available()?;
        let asked = |account| Account {
            requested: host.bytes.unwrap_or(0),
            matters: host.bytes.is_some(),
            keeps_margin: host.bytes.is_some(),
            ..account
        };
        let mut in_ram = asked(Account::new(Key::HostRam, available, ram.total.unwrap_or(u64::MAX)));
        (in_ram.claimed, in_ram.matters) = (host.claimed, true);
        let mut in_cgroup = asked(Account::new(Key::Cgroup, 0, 0));
        for (demand, split, draw) in devices {
            in_ram.charge(demand, split, draw);
            // GTT is not charged to a memory cgroup.
            if demand.payer.1.takes_process_memory() {
                in_cgroup.charge(demand, split, draw);
            }
        }
        self.accounts.push(in_ram);
        if let Some(cgroup) = ram.cgroup.filter(|_| in_cgroup.keeps_margin) {
            let free = cgroup.require_free()?;
            // Other processes' claims are as a rule in other cgroups.
            self.accounts.push(Account { free, size: cgroup.limit, claimed: 0, ..in_cgroup });
        }
        Ok(())
    }

    fn needed(&self, account: &Account) -> u64 {
        account.requested.saturating_add(if account.keeps_margin { self.margin } else { 0 })
    }

    pub fn fit(mut self) -> Result<Fit> {
        let accounts = std::mem::take(&mut self.accounts);
        let pool_fit = |account: Account| {
            let (needed, unclaimed) = (self.needed(&account), account.free.saturating_sub(account.claimed));
            let (kind, name) = account.key.kind_and_name();
            PoolFit {
                kind,
                name,
                requested: account.requested,
                available: account.free,
                claimed: account.claimed,
                room: unclaimed.saturating_sub(needed),
                shortfall: needed.saturating_sub(unclaimed),
                possible: needed <= account.size.max(account.free),
            }
        };
        let pools: Vec<_> = accounts.into_iter().map(pool_fit).collect();
        let fits = pools.iter().all(|pool| pool.shortfall == 0);
        match self.unknown_bound {
            Some(error) if fits => Err(error.about("cannot tell whether the plan fits")),
            _ => Ok(Fit { fits, margin: self.margin, pools, caveats: self.caveats }),
        }
    }

    pub fn room_for(&self, payer: Payer) -> Result<u64> {
        if let Some(error) = &self.unknown_bound {
            return Err(error.clone().about("cannot tell how much room there is"));
        }
        let room = |account: &Account| {
            let (_, before) = account.payers.iter().find(|(other, _)| *other == payer)?;
            let spent = account.requested.saturating_add(account.claimed).saturating_add(self.margin);
            Some(account.free.saturating_sub(spent).saturating_add(*before))
        };
        Ok(self.accounts.iter().filter_map(room).min().unwrap_or(0))
    }
}
