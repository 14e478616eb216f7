//! What must hold of any snapshot that opens.

use amdmem::{Plan, Snapshot};

pub fn replay(bytes: &[u8]) {
    let Ok(snapshot) = Snapshot::parse(bytes) else { return };
    let Ok(machine) = snapshot.replay() else { return };
    let _ = machine.fit(&Plan::new().device(0, 1 << 30).largest_buffer(0, 1 << 30).host(1 << 30));
    for device in machine.devices() {
        let _ = (device.name(), device.uuid(), device.gfx_target(), device.free(), device.holders());
        let Ok(comparison) = device.compare() else { continue };
        let memory = comparison.memory;
        assert!([memory.free(), memory.obtainable(), memory.usable(), memory.total()].is_sorted());
        assert_eq!(memory.breakdown().iter().map(|share| share.bytes).sum::<u64>(), memory.total());
        assert!(memory.is_complete() || !memory.findings().is_empty());
    }
}
