//! Holds inferred rules against the CFI that compilers wrote for the same code.

use super::*;
use crate::image::{ElfFile, Loader};
use crate::unwind::compile::compile;
use crate::unwind::rule::PlainRule;
use crate::unwind::source::read_section;

/// The instructions whose CFI is plain; those of them with an inferred rule; and those where it differs.
fn compare(file: &ElfFile) -> [usize; 3] {
    let text = read_section(file, ".text").unwrap();
    let code = text.address..ElfAddress(text.address.0 + text.bytes.len() as u64);
    let cfi = compile(code, &read_section(file, ".eh_frame").unwrap(), &[], None, None);
    // A register that has been loaded again is also still in its slot, which CFI often keeps to.
    let agree = |ours: PlainRule, true_one: PlainRule| {
        let cfa = |rule: PlainRule| rule.reach + 8 * rule.return_address;
        let slots = |rule: PlainRule| [rule.return_address, rule.frame_pointer];
        let is_stale = |slot: u32| slot * 8 > cfa(ours) || cfg!(target_arch = "aarch64");
        let mut both = slots(ours).into_iter().zip(slots(true_one));
        // Both registers lead to the CFA where there is a frame pointer, and CFI may use either.
        (ours.is_from_frame_pointer != true_one.is_from_frame_pointer || cfa(ours) == cfa(true_one))
            && ours.is_root == true_one.is_root
            && both.all(|(ours, truth)| ours == truth || ours == 0 && is_stale(truth))
    };
    let mut counts = [0; 3];
    for (address, ours) in rules([(text.address, text.bytes)].into_iter()).step_by(2) {
        let Some(truth) = cfi.rule_at(address).and_then(Rule::plain) else { continue };
        let differs = ours.plain().is_some_and(|ours| !agree(ours, truth));
        if differs {
            println!("at {address:x?}: {:?}, but CFI has {truth:?}", ours.plain());
        }
        for (count, is) in counts.iter_mut().zip([true, ours.plain().is_some(), differs]) {
            *count += usize::from(is);
        }
    }
    counts
}

/// It has few calls to other images, which cannot be known never to return: like a static program.
#[test]
#[cfg(target_env = "gnu")]
fn the_rules_of_the_c_library_are_those_of_its_cfi() {
    let images = Loader::default().poll().unwrap().images;
    let libc = images.iter().find(|image| image.path.to_string_lossy().contains("/libc.so"));
    let [all, inferred, wrong] = compare(&libc.unwrap().open().unwrap());
    println!(
        "of {all} instructions, {inferred} have an inferred rule, and {wrong} a different one"
    );
    // A few functions in assembly have CFI that leaves their pushes out.
    assert!(all > 50_000 && inferred > all / 10 * 9 && wrong <= all / 1000);
}

#[test]
fn arbitrary_bytes_give_rules_in_order() {
    let mut random = fastrand::Rng::with_seed(3);
    let stretch = |index: u64| {
        let bytes = std::iter::repeat_with(|| random.u8(..)).take(64).collect();
        (ElfAddress(index * 64), bytes)
    };
    assert!(rules((0..2000).map(stretch)).map(|(address, _)| address).is_sorted());
}
