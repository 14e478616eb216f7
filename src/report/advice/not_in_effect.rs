//! Settings that someone made, and that the driver is not using.

use std::collections::{BTreeSet, HashSet};

use super::{
    boot::{
        settings::{Fate, Setting},
        state::Boot,
        syntax::Syntax,
    },
    remedy::{Remedy, Step},
    situation::Situation,
};
use crate::{
    amdgpu::{
        profile::AmdgpuProfile,
        remedies::raise_limit,
        sample::AmdgpuFacts,
        setup::{limit_in_effect, taken_by_ecc},
    },
    finding::{Finding, codes},
    host::facts::TTM_MODULES,
    size::{Size, near},
};

/// A setting that is right, and that only a reboot is missing for. `advised` are the parameters that advice would set.
pub(super) fn awaiting_reboot(
    situation: &Situation,
    profile: &AmdgpuProfile,
    advised: &[String],
) -> Option<(Finding, Remedy)> {
    let boot = situation.boot;
    let (message, rebuild) = match pending_in_loader(boot, profile, advised) {
        Some(message) => (message, boot.way().rebuild),
        None => (pending_carveout(situation, profile).or_else(|| pending_ecc(boot, profile))?, &[][..]),
    };
    let summary = match rebuild {
        [] if boot.in_container => "Reboot the host, and run amdmem again.".to_owned(),
        [] => "Reboot, and run amdmem again.".to_owned(),
        [command] => format!("Run {command}, reboot, and run amdmem again."),
        _ => "Rebuild the boot entry, reboot, and run amdmem again.".to_owned(),
    };
    let finding = Finding::new(codes::SETTING_NOT_IN_EFFECT, message).with_remedy(&summary);
    let mut remedy = Remedy::new(codes::SETTING_NOT_IN_EFFECT, summary).costing("a reboot");
    if rebuild.len() > 1 {
        let step = rebuild.iter().copied().fold(Step::new("Rebuild the boot entry:"), Step::typing);
        remedy = remedy.with_step(step).with_step(Step::new("Reboot."));
    }
    Some((finding, remedy))
}

fn pending_ecc(boot: &Boot, profile: &AmdgpuProfile) -> Option<String> {
    let is_off = boot.for_module("amdgpu.ras_enable")?.value == "0";
    let message = "amdgpu.ras_enable=0 is set, but ECC is still on: the card changes over at the second boot, and never on some old kernels.";
    (is_off && taken_by_ecc(profile).is_some()).then(|| message.to_owned())
}

fn pending_carveout(situation: &Situation, profile: &AmdgpuProfile) -> Option<String> {
    let menu = situation.carveouts;
    let &(_, chosen) = menu.entries.iter().find(|(index, _)| Some(*index) == menu.chosen)?;
    // The driver sees a little less than the firmware sets aside.
    let now = profile.vram.ok().filter(|vram| vram.abs_diff(chosen) > chosen / 8)?;
    Some(format!(
        "A carve-out of {} is chosen for the next boot; until then it is {}.",
        Size(chosen),
        Size(now)
    ))
}

/// The advised steps were followed, as far as writing their file, and a rebuild would bring that to the kernel.
fn pending_in_loader(boot: &Boot, profile: &AmdgpuProfile, advised: &[String]) -> Option<String> {
    let matters = profile.integrated || taken_by_ecc(profile).is_some();
    if !matters || !boot.has_command_line() || boot.way().rebuild.is_empty() {
        return None;
    }
    let running: HashSet<_> =
        boot.settings_in(&[Syntax::Running]).iter().filter(|it| it.wins()).map(Setting::word).collect();
    let is_pending = |setting: &Setting| {
        let word = setting.word();
        setting.wins() && (setting.source.is_ours() || advised.contains(&word)) && !running.contains(&word)
    };
    let written = boot.configured().into_iter().find(is_pending)?;
    Some(format!("{} is {}, but the kernel was not started with it.", written.word(), written.source.place()))
}

/// A limit that was written down somewhere, and is larger than the driver's.
pub(super) fn ignored_limit(situation: &Situation, facts: &AmdgpuFacts) -> Option<Finding> {
    let (boot, profile) = (situation.boot, &facts.profile);
    let (name, in_effect) = (limit_name(profile), limit_in_effect(profile));
    let on_command_line = boot.on_command_line(&name);
    // Once the right parameter gives all that is worth having, earlier attempts do no harm.
    if !profile.integrated
        || (on_command_line.is_some() && raise_limit(facts, &situation.memory.context.caps).is_none())
    {
        return None;
    }
    let larger = |setting: &Setting| {
        let bytes = setting.value.parse::<u64>().ok()?.saturating_mul(profile.settings.page_size);
        (bytes > in_effect && !near(bytes, in_effect)).then_some(bytes)
    };
    let is_a_limit = |setting: &Setting| {
        // People also give it to amdgpu, which has no such parameter.
        let module = setting.name.strip_suffix(".pages_limit");
        module.is_some_and(|module| module == "amdgpu" || TTM_MODULES.contains(&module))
    };
    let mut written: Vec<_> = all_settings(boot).into_iter().filter(is_a_limit).collect();
    // Of several attempts, the one that came nearest to working is the one to explain.
    written.retain(|setting| larger(setting).is_some());
    written.sort_by_key(|setting| (setting.name != name, !is_read(boot, setting), !setting.wins()));
    let (setting, cause) = written.iter().find_map(|it| Some((it, why_ignored(boot, it, &name)?)))?;
    let wanted = larger(setting)?;
    let message = format!(
        "{} is set to {} {}, but the driver's limit is {}: {cause}.",
        setting.name,
        Size(wanted),
        setting.source.place(),
        Size(in_effect)
    );
    let remedy = format!("Boot with {name} on the kernel's command line, or remove the setting.");
    Some(Finding::new(codes::SETTING_NOT_IN_EFFECT, message).values(wanted, in_effect).with_remedy(remedy))
}

pub(super) fn limit_name(profile: &AmdgpuProfile) -> String {
    format!("{}.pages_limit", profile.settings.ttm_module)
}

/// Each file's settings, with their fate among the files that are read together with it.
fn all_settings(boot: &Boot) -> Vec<Setting<'_>> {
    let reads = boot.way().reads;
    let others: BTreeSet<_> =
        boot.sources.iter().map(|it| it.syntax).filter(|kind| !reads.contains(kind)).collect();
    boot.configured()
        .into_iter()
        .chain(others.into_iter().flat_map(|kind| boot.settings_in(&[kind])))
        .collect()
}

fn is_read(boot: &Boot, setting: &Setting) -> bool {
    match setting.source.syntax {
        Syntax::Running => true,
        Syntax::Modprobe => !boot.in_container,
        other => boot.way().reads.contains(&other),
    }
}

/// `None` where nothing is known to be wrong with the setting. `name` is the right one.
fn why_ignored(boot: &Boot, setting: &Setting, name: &str) -> Option<String> {
    let syntax = setting.source.syntax;
    let running = boot.on_command_line(name);
    let is_for_loader = !matches!(syntax, Syntax::Running | Syntax::Modprobe);
    if is_for_loader && (!boot.has_command_line() || running.is_some_and(|it| it.word() == setting.word())) {
        return None;
    }
    Some(match (syntax, setting.fate) {
        _ if setting.name != name => format!("on this machine the parameter is called {name}"),
        (Syntax::LaterLines, _) => "only the first line of that file is read".to_owned(),
        _ if !is_read(boot, setting) && boot.knows_the_way() => {
            format!("this machine boots by {}, and that file is not read", boot.way().name)
        }
        (_, Fate::ForInit) => "it comes after --, so the kernel hands it to init".to_owned(),
        (_, Fate::Overridden(by)) if by.is_ours() => return None,
        (_, Fate::Overridden(by)) => format!("a later setting {} overrides it", by.place()),
        (Syntax::Running, Fate::Wins) => return None,
        (Syntax::Modprobe, _) if running.is_some() => "the kernel's command line overrides it".to_owned(),
        (Syntax::Modprobe, _) => {
            "there has been no reboot since, or the module loads from an initramfs that lacks the file"
                .to_owned()
        }
        _ if is_read(boot, setting) => {
            "the boot menu was not rebuilt, or there has been no reboot since".to_owned()
        }
        _ => {
            "this machine's boot loader does not read that file, or the boot menu was not rebuilt".to_owned()
        }
    })
}
