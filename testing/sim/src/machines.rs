//! Ordinary GPUs and machines, for tests to vary.

use crate::{Description, Gpu};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// An idle RX 7900 XTX.
pub fn card() -> Gpu {
    Gpu {
        gfx: "gfx1100".into(),
        device_id: "0x744c".into(),
        revision: Some("0xc8".into()),
        vram_total: 24560 * MIB,
        vram_used: 100 * MIB,
        ..Default::default()
    }
}

/// An idle Strix Halo.
pub fn apu(carveout: u64) -> Gpu {
    Gpu {
        gfx: "gfx1151".into(),
        device_id: "0x1586".into(),
        revision: Some("0xc1".into()),
        apu: true,
        vram_total: carveout,
        vram_used: 160 * MIB,
        gtt_used: 20 * MIB,
        ..Default::default()
    }
}

/// One MI300X on `bus`, in so many partitions.
pub fn mi300x(bus: u32, partitions: u32) -> Vec<Gpu> {
    let partition = |function| Gpu {
        gfx: "gfx942".into(),
        device_id: "0x74a1".into(),
        pci: Some(format!("0000:{bus:02x}:00.{function}")),
        unique_id: 0x5100_0000_0000_0000 + (u64::from(bus) << 48),
        vram_total: 196592 * MIB,
        vram_used: 100 * MIB,
        ..Default::default()
    };
    (0..partitions).map(partition).collect()
}

pub fn mi300a(packages: u32) -> Vec<Gpu> {
    let package = |domain| Gpu {
        gfx: "gfx942".into(),
        device_id: "0x74a0".into(),
        pci: Some(format!("{domain:04x}:02:00.0")),
        apu: true,
        ..Default::default()
    };
    (0..packages).map(package).collect()
}

pub fn machine(ram: u64, gpus: impl Into<Vec<Gpu>>) -> Description {
    Description { mem_total: ram, gpus: gpus.into(), ..Default::default() }
}

/// So many MI300X cards, each in eight partitions.
pub fn instinct_server(cards: u32) -> Description {
    machine(2048 * GIB, (0..cards).flat_map(|card| mi300x(5 + card, 8)).collect::<Vec<_>>())
}

/// A 24 GiB card of which the desktop holds 3 GiB.
pub fn desktop() -> Description {
    machine(64 * GIB, [Gpu { vram_used: 3 * GIB, ..card() }])
}

/// The desktop's card, and an idle one of 8 GiB.
pub fn two_cards() -> Description {
    machine(64 * GIB, [Gpu { vram_used: 3 * GIB, ..card() }, Gpu { vram_total: 8 * GIB, ..card() }])
}

/// A 128 GB Strix Halo with the smallest carve-out and 110 GiB of GTT.
pub fn strix_halo(available: u64) -> Description {
    Description {
        mem_available: Some(available),
        ttm_pages_limit: Some(110 * GIB / 4096),
        ..machine(125 * GIB, [apu(512 * MIB)])
    }
}

/// A 128 GB Strix Halo with 96 GiB set aside in the firmware.
pub fn large_carveout() -> Description {
    machine(31 * GIB, [apu(96 * GIB)])
}

/// A 16 GiB RX 9060 XT whose HIP caps its total at half of the host's RAM.
pub fn capped_card() -> Description {
    let hip = crate::Reported { total: Some(7915 * MIB), free: None };
    let gpu = Gpu {
        gfx: "gfx1200".into(),
        device_id: "0x7590".into(),
        revision: Some("0xc0".into()),
        vram_total: 16304 * MIB,
        hip,
        ..card()
    };
    machine(15830 * MIB, [gpu])
}
