//! Draws machines, and holds the rules against the simulated driver.

use amdmem::DeviceMemory;
use amdmem_sim::{Description, Gpu, HostMemory, Kernel, Kind, Redirect, judge, machines::*};
use fastrand::Rng;

use crate::support::{Root, assert_ordered, seeds, warnings};

struct Drawn {
    description: Description,
    /// Nothing in it is misconfigured.
    healthy: bool,
    /// Its files cannot show which pool is used.
    ambiguous: bool,
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Up to `most`, in whole MiB, and often nothing.
fn some_of(rng: &mut Rng, most: u64) -> u64 {
    if rng.u8(..3) == 0 { 0 } else { rng.u64(..=most / MIB) * MIB }
}

fn draw_card(rng: &mut Rng) -> Gpu {
    let vram_total = pick(rng, &[4080, 8176, 16368, 24560, 49136]) * MIB;
    let pinned = rng.u64(16..400) * MIB;
    let kfd_used = some_of(rng, vram_total - pinned - 64 * MIB);
    let vram_used = pinned + kfd_used + some_of(rng, vram_total - pinned - kfd_used);
    let dmem_max = (rng.u8(..6) == 0).then(|| rng.u64(512..vram_total / MIB) * MIB);
    Gpu { vram_total, vram_used, kfd_used, pinned: Some(pinned), dmem_max, ..card() }
}

fn draw_apu(rng: &mut Rng) -> Drawn {
    let fitted = pick(rng, &[16, 32, 64, 96, 128]) * GIB;
    let carveout =
        pick(rng, &[512 * MIB, 512 * MIB, 2 * GIB, 4 * GIB, fitted / 4, fitted / 2, fitted / 4 * 3]);
    let ram = (fitted - carveout) / MIB / 100 * 97 * MIB;
    let limit =
        pick(rng, &[ram / 2, ram / 2, ram / 4 * 3, ram / 100 * 99, ram / 4 * 5, carveout]) / MIB * MIB;
    let gtt = pick(rng, &[limit, limit, limit, limit.min(ram), ram / 3 / MIB * MIB, ram]);
    let redirect = pick(rng, &[Redirect::Never, Redirect::Always, Redirect::IfLarger, Redirect::IfLarger]);
    let redirected = redirect == Redirect::Always || redirect == Redirect::IfLarger && carveout < gtt;

    let pinned = rng.u64(16..200) * MIB;
    let in_gtt = limit.min(gtt).min(ram / 5 * 2);
    let kfd_used = some_of(rng, if redirected { in_gtt } else { carveout } - pinned - 64 * MIB);
    let [in_vram, compute_in_gtt] = if redirected { [0, kfd_used] } else { [kfd_used, 0] };
    let gtt_used = compute_in_gtt + some_of(rng, (in_gtt - compute_in_gtt).min(4 * GIB));
    let vram_used = pinned + in_vram + some_of(rng, (carveout - pinned - in_vram).min(2 * GIB));
    // Some are chips that no table knows yet.
    let (gfx, device_id) = if redirected && limit != carveout && rng.bool() {
        ("gfx1390", "0x1999")
    } else {
        ("gfx1151", "0x1586")
    };
    let gpu = Gpu {
        gfx: gfx.into(),
        device_id: device_id.into(),
        vram_used,
        gtt_used,
        kfd_used,
        pinned: Some(pinned),
        gtt_total: Some(gtt),
        ..apu(carveout)
    };

    let available = ram - gtt_used - some_of(rng, ram - gtt_used);
    let mut description = Description {
        mem_available: Some(available),
        ttm_pages_limit: Some(limit / 4096),
        redirect: Some(redirect),
        dkms: rng.bool(),
        no_system_mem_limit: rng.u8(..8) == 0,
        ..machine(ram, [gpu])
    };
    if rng.u8(..4) == 0 {
        description.host = Some(HostMemory { mem_total: ram, mem_available: available });
        (description.mem_total, description.mem_available, description.cgroup_memory_max) =
            (ram / 4, Some(ram / 5), Some(ram / 4));
    }
    if rng.u8(..4) == 0 {
        description.gpus.insert(0, draw_card(rng));
    }
    let ambiguous = limit == carveout;
    Drawn {
        description,
        healthy: !ambiguous && (!redirected || gtt == limit && limit < ram && carveout <= 4 * GIB),
        ambiguous,
    }
}

fn draw(rng: &mut Rng) -> Drawn {
    let description = match rng.u8(..10) {
        0..=4 => return draw_apu(rng),
        5..=7 => machine(
            pick(rng, &[16, 64, 256]) * GIB,
            (0..rng.u8(1..4)).map(|_| draw_card(rng)).collect::<Vec<_>>(),
        ),
        8 => {
            let mut gpus = mi300x(5, pick(rng, &[1, 2, 4, 8]));
            let (share, undivided) = (180 * GIB / gpus.len() as u64, rng.u8(..3) == 0);
            gpus.iter_mut().for_each(|gpu| (gpu.kfd_used, gpu.undivided) = (some_of(rng, share), undivided));
            gpus[0].vram_used += gpus.iter().map(|gpu| gpu.kfd_used).sum::<u64>();
            machine(1024 * GIB, gpus)
        }
        _ => {
            let mut gpus = mi300a(4);
            gpus.iter_mut().for_each(|gpu| gpu.kfd_used = some_of(rng, 60 * GIB));
            let numa_available: Vec<_> =
                gpus.iter().map(|gpu| 124 * GIB - gpu.kfd_used - some_of(rng, 60 * GIB)).collect();
            let ttm_pages_limit = Some(pick(rng, &[250, 384, 512]) * GIB / 4096);
            Description {
                mem_available: Some(numa_available.iter().sum()),
                numa_available,
                ttm_pages_limit,
                ..machine(500 * GIB, gpus)
            }
        }
    };
    Drawn { description, healthy: true, ambiguous: false }
}

fn judge_node(
    drawn: &Drawn,
    node: usize,
    by_files: DeviceMemory,
    by_runtime: DeviceMemory,
) -> Result<(), String> {
    let mut kernel = Kernel::new(&drawn.description);
    let (gpu, pinned) = (&drawn.description.gpus[node], kernel.pinned(node));
    let amounts = judge::fill(&mut (&mut kernel, node));
    // Pinned memory is in the counter of plain VRAM, and in no other pool's.
    let unseen = if gpu.is_instinct_300() || gpu.apu && drawn.description.redirect == Some(Redirect::Always) {
        pinned
    } else {
        0
    };
    for (memory, unseen_in_free, unseen) in [(by_files, unseen, pinned), (by_runtime, 0, 0)] {
        assert_ordered(&memory);
        if drawn.ambiguous && gpu.apu {
            assert!(
                memory.free() <= amounts.undisturbed + 64 * MIB + unseen_in_free
                    && warnings(&memory).contains(&"apu-pool-ambiguous")
            );
            continue;
        }
        amounts.judge_free(memory.free(), unseen_in_free)?;
        amounts.judge_grant("obtainable", memory.obtainable(), unseen)?;
        assert!(
            memory.is_complete() && (!drawn.healthy || warnings(&memory).is_empty()),
            "{:?}",
            memory.findings()
        );
    }
    Ok(())
}

#[test]
fn drawn_machines_can_allocate_their_figures() {
    for seed in seeds(400) {
        let drawn = draw(&mut Rng::with_seed(seed));
        let root = Root::new(&drawn.description);
        for (node, (device, beside_runtime)) in
            root.open().devices().into_iter().zip(root.with_runtime().devices()).enumerate()
        {
            let memory = device.memory().unwrap();
            assert_eq!(device.free().unwrap(), memory.free(), "seed {seed}: {:?}", drawn.description);
            assert_eq!(device.is_integrated(), drawn.description.gpus[node].apu, "seed {seed}");
            if let Err(fault) = judge_node(&drawn, node, memory, beside_runtime.memory().unwrap()) {
                panic!(
                    "seed {seed}, node {node}: {fault}\n{}",
                    serde_json::to_string(&drawn.description).unwrap()
                );
            }
        }
    }
}

#[test]
fn more_use_never_raises_free() {
    for seed in seeds(150) {
        let mut rng = Rng::with_seed(seed);
        let mut root = Root::new(&draw(&mut rng).description);
        let devices = root.open().devices();
        let poll = || devices.iter().map(|device| device.memory().unwrap().free()).collect::<Vec<_>>();
        let (mut before, mut host_use) = (poll(), 0);
        for _ in 0..8 {
            let bytes = rng.u64(1..8192) * MIB;
            if rng.u8(..3) == 0 {
                host_use += bytes;
                root.kernel.set_host_use(host_use);
            } else {
                root.kernel.allocate(
                    7,
                    rng.usize(..devices.len()),
                    pick(&mut rng, &[Kind::Device, Kind::Device, Kind::HostGtt]),
                    bytes,
                );
            }
            root.tree.update(&root.kernel, &[7]).unwrap();
            let after = poll();
            assert!(
                after.iter().zip(&before).all(|(after, before)| after <= before),
                "seed {seed}: {before:?} became {after:?}"
            );
            before = after;
        }
    }
}

#[test]
fn remedies_win_what_they_promise_and_leave_the_host_room() {
    let mut applied = 0;
    for seed in seeds(300) {
        let description = draw(&mut Rng::with_seed(seed)).description;
        let node = description.gpus.len() - 1;
        let before = Root::new(&description).open().devices()[node].memory().unwrap();
        for (remedy, gain) in
            before.findings().iter().filter_map(|finding| finding.remedy().zip(finding.gain()))
        {
            let after = description.after_remedy(remedy);
            let mut kernel = Kernel::new(&after);
            let (pinned, amounts) = (kernel.pinned(node), judge::fill(&mut (&mut kernel, node)));
            amounts
                .judge_grant("the promise", before.usable() + gain, pinned)
                .unwrap_or_else(|fault| panic!("seed {seed}: {fault}: {remedy}"));
            let from_host =
                if remedy.contains("pages_limit") { after.ttm_pages_limit.unwrap() * 4096 } else { 0 };
            assert!(after.mem_total - from_host >= 4 * GIB, "seed {seed}: {remedy}");
            applied += 1;
        }
    }
    assert!(applied > 0);
}
