//! Charges a plan's parts to the pools that they draw on, so that shared memory is spent once.

use super::amdgpu::pool::Pool;
use crate::{
    DeviceMemory, Error, Fit, PoolFit, Result,
    facts::{HostMemory, Platform},
    memory::Basis,
};

/// The findings that may make a yes wrong.
const DOUBTS: [&str; 4] =
    ["input-unreadable", "hip-unreachable", "hip-ordinal-uncertain", "wsl-host-ram-unknown"];

/// What a plan asks of one device.
pub(crate) struct Demand {
    pub index: usize,
    pub name: String,
    pub memory: DeviceMemory,
    pub bytes: u64,
    pub largest: u64,
}

impl Demand {
    /// How many of the device's bytes come before it spends host RAM; `None` if it never does.
    fn host_threshold(&self) -> Option<u64> {
        match &self.memory.basis {
            Basis::Amdgpu(profile, _) => profile.pool.draws_on_host().then_some(0),
            // Under WSL2, shared memory is Windows' RAM and the plan's host part is the guest's.
            Basis::Wddm(profile, _) => self
                .memory
                .dedicated()
                .filter(|_| profile.platform == Platform::Windows)
                .map(|part| part.free),
        }
    }

    /// Memory that this device shares with others: its name, free bytes and size.
    fn shared_pools(&self) -> Vec<(String, u64, u64)> {
        let Basis::Amdgpu(profile, sample) = &self.memory.basis else { return Vec::new() };
        let joint = profile.peer_group.zip(profile.joint_room(sample)).map(|(group, room)| {
            let name = match (profile.pool, profile.pci) {
                (Pool::Partition, Some(pci)) => format!("memory partition {group} of {}", pci.slot()),
                _ => "KFD's limit on RAM".to_owned(),
            };
            (name, room, profile.joint_size())
        });
        let card = profile
            .pci
            .zip(profile.vram.ok())
            .zip(profile.vram_used(sample).ok())
            .filter(|_| profile.pool == Pool::Partition);
        let card =
            card.map(|((pci, vram), used)| (format!("card {}", pci.slot()), vram.saturating_sub(used), vram));
        let node = profile.host.local_node.zip(profile.local_available(sample));
        let node = node
            .map(|((node, _), room)| (format!("NUMA node {node}"), room, profile.ram.unwrap_or(u64::MAX)));
        [joint, card, node].into_iter().flatten().collect()
    }
}

struct Account {
    kind: &'static str,
    name: String,
    available: u64,
    size: u64,
    margin: u64,
    requested: u64,
    /// The devices that draw on it, each with how much more it could take before it does.
    payers: Vec<(usize, u64)>,
}

impl Account {
    fn new(kind: &'static str, name: impl Into<String>, available: u64, size: u64, margin: u64) -> Self {
        Self { kind, name: name.into(), available, size, margin, requested: 0, payers: Vec::new() }
    }

    fn charge(&mut self, demand: &Demand, threshold: u64) {
        self.requested = self.requested.saturating_add(demand.bytes.saturating_sub(threshold));
        self.payers.push((demand.index, threshold.saturating_sub(demand.bytes)));
    }

    fn needed(&self) -> u64 {
        self.requested.saturating_add(self.margin)
    }
}

pub(crate) struct Accounts {
    accounts: Vec<Account>,
    margin: u64,
    caveats: Vec<String>,
}

impl Accounts {
    pub fn new(
        demands: &[Demand],
        host_bytes: Option<u64>,
        margin: u64,
        host: impl FnOnce() -> HostMemory,
    ) -> Result<Self> {
        let mut books = Self { accounts: Vec::new(), margin, caveats: Vec::new() };
        demands.iter().for_each(|demand| books.charge_device(demand));
        // A pool that only one part draws on is already in that device's `free`.
        books.accounts.retain(|account| account.kind != "shared" || account.payers.len() > 1);
        let on_host: Vec<_> =
            demands.iter().filter_map(|demand| Some((demand, demand.host_threshold()?))).collect();
        if host_bytes.is_some() || on_host.len() > 1 {
            books.charge_host(host_bytes, &on_host, host())?;
        }
        Ok(books)
    }

    fn charge_device(&mut self, demand: &Demand) {
        let Demand { name, memory, largest, .. } = demand;
        let mut own = Account::new("device", name, memory.free(), memory.usable(), self.margin);
        own.charge(demand, 0);
        self.accounts.push(own);

        match memory.largest_allocation() {
            _ if *largest == 0 => {}
            Some(limit) => {
                let account =
                    Account::new("largest-buffer", format!("one buffer on {name}"), limit, limit, 0);
                self.accounts.push(Account { requested: *largest, ..account });
            }
            None => self.caveats.push(format!(
                "{name}: the largest single allocation is unknown, so the buffer was not checked."
            )),
        }
        for (pool, available, size) in demand.shared_pools() {
            if self.accounts.iter().all(|account| account.name != pool) {
                self.accounts.push(Account::new("shared", &pool, available, size, self.margin));
            }
            self.accounts
                .iter_mut()
                .filter(|account| account.name == pool)
                .for_each(|account| account.charge(demand, 0));
        }
        let doubts = memory.findings_so_far().into_iter().filter(|finding| DOUBTS.contains(&finding.code()));
        self.caveats.extend(doubts.map(|finding| format!("{name}: {}", finding.message())));
    }

    fn charge_host(
        &mut self,
        bytes: Option<u64>,
        devices: &[(&Demand, u64)],
        host: HostMemory,
    ) -> Result<()> {
        let available = host
            .available
            .map_err(|fault| Error::unreadable("the host's available RAM (/proc/meminfo)", fault))?;
        let account =
            Account::new("host", "host RAM", available, host.total.unwrap_or(u64::MAX), self.margin);
        let mut account = Account { requested: bytes.unwrap_or(0), ..account };
        devices.iter().for_each(|(demand, threshold)| account.charge(demand, *threshold));
        self.accounts.push(account);

        // GTT is not charged to a memory cgroup.
        if let Some((cgroup, requested)) = host.cgroup.zip(bytes) {
            let room =
                cgroup.room.map_err(|fault| Error::unreadable("the memory cgroup's limit and use", fault))?;
            self.accounts.push(Account {
                requested,
                ..Account::new("cgroup", "memory cgroup", room, cgroup.limit, self.margin)
            });
        }
        Ok(())
    }

    pub fn fit(self) -> Fit {
        let pools: Vec<_> = self
            .accounts
            .into_iter()
            .map(|account| PoolFit {
                room: account.available.saturating_sub(account.needed()),
                shortfall: account.needed().saturating_sub(account.available),
                possible: account.needed() <= account.size.max(account.available),
                kind: account.kind,
                name: account.name,
                requested: account.requested,
                available: account.available,
            })
            .collect();
        Fit {
            fits: pools.iter().all(|pool| pool.shortfall == 0),
            margin: self.margin,
            pools,
            caveats: self.caveats,
        }
    }

    pub fn room_for(&self, device: usize) -> u64 {
        let room = |account: &Account| {
            let (_, before) = account.payers.iter().find(|&&(payer, _)| payer == device)?;
            Some(account.available.saturating_sub(account.needed()).saturating_add(*before))
        };
        self.accounts.iter().filter_map(room).min().unwrap_or(0)
    }
}
