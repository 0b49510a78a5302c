//! Walks a stack. All of it runs in the signal handler.
//!
//! Nearly every stack needs only plain rules, and so only three registers. The first rule of another
//! kind starts the walk again with all the registers, which is several times slower.
//!
//! A caller is recorded only if its address is in some image's code, and each step must move up the
//! stack, except through a signal frame, which may lead to another stack.

use super::cpu;
use super::registers::{Interrupted, Registers};
use super::rule::{Cfa, FrameRule, PlainRule, Rule, Saved};
use super::stack::StackMemory;
use super::tables::{Method, Tables};
use crate::image::RuntimeAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The last frame has no caller.
    Root,
    /// There are more frames than the bound.
    Truncated,
    /// The last frame's caller could not be found.
    Failed,
    /// The leaf, or the last frame's caller, is in no image that the tables know.
    UnknownCode,
}

/// Gives `on_frame` the index and the address of each frame, the leaf first, for at most `bound`
/// frames; it may be given an index twice. A caller's address lies within its call instruction.
/// Returns how many frames there are, at least one, and why there are no more.
#[cfg_attr(not(unoptimized), inline(always))]
pub(crate) fn walk(
    tables: &Tables,
    interrupted: &Interrupted,
    stack: &mut impl StackMemory,
    bound: usize,
    mut on_frame: impl FnMut(usize, RuntimeAddress),
) -> (usize, Outcome) {
    on_frame(0, interrupted.program_counter());
    match walk_plain(tables, interrupted, stack, bound, &mut on_frame) {
        Some(result) => result,
        None => walk_fully(tables, interrupted, stack, bound, &mut on_frame),
    }
}

/// `None` at a rule that is not plain.
#[cfg_attr(not(unoptimized), inline(always))]
fn walk_plain(
    tables: &Tables,
    interrupted: &Interrupted,
    stack: &mut impl StackMemory,
    bound: usize,
    on_frame: &mut impl FnMut(usize, RuntimeAddress),
) -> Option<(usize, Outcome)> {
    let mut address = interrupted.program_counter();
    let (mut sp, mut fp) = (interrupted.get(cpu::SP), interrupted.get(cpu::FP));
    let (mut depth, cache) = (0, &*tables.cache);
    loop {
        let rule = match cache.callers.get(address) {
            Some(rule) => rule,
            None => {
                let rule = match cache.all.get(address) {
                    Some(rule) => rule,
                    None => match look_up(tables, address) {
                        Lookup::Plain(rule) => rule,
                        Lookup::Other => return None,
                        Lookup::NotCode => return Some(outside_code(depth)),
                    },
                };
                if depth > 0 {
                    cache.callers.put(address, rule);
                }
                rule
            }
        };
        on_frame(depth, address);
        depth += 1;
        if rule.is_root || rule.is_from_frame_pointer && ends_frame_chain(tables, fp) {
            return Some((depth, Outcome::Root));
        }
        let base = if rule.is_from_frame_pointer { fp } else { sp };
        if depth >= bound {
            return Some((depth, Outcome::Truncated));
        }
        let reached = base.wrapping_add(rule.reach.into());
        let cfa = reached.wrapping_add(u64::from(rule.return_address) << 3);
        let return_address = match (rule.return_address, cpu::LINK) {
            (0, Some(link)) if depth == 1 && cfa >= sp => Some(interrupted.get(link)),
            (1.., _) if cfa > sp => stack.word_at(reached),
            _ => None,
        };
        let callers_fp = match rule.frame_pointer {
            0 => Some(fp),
            words => stack.word_at(cfa.wrapping_sub(u64::from(words) << 3)),
        };
        let (Some(return_address), Some(callers_fp)) = (return_address, callers_fp) else {
            return Some((depth, Outcome::Failed));
        };
        (address, sp, fp) = (within_call(return_address), cfa, callers_fp);
    }
}

enum Lookup {
    Plain(PlainRule),
    Other,
    NotCode,
}

#[cold]
#[inline(never)]
fn look_up(tables: &Tables, address: RuntimeAddress) -> Lookup {
    let Some(rule) = tables.rule_at(address) else { return Lookup::NotCode };
    let Some(plain) = rule.plain() else { return Lookup::Other };
    tables.cache.all.put(address, plain);
    Lookup::Plain(plain)
}

#[cold]
#[inline(never)]
fn walk_fully(
    tables: &Tables,
    interrupted: &Interrupted,
    stack: &mut impl StackMemory,
    bound: usize,
    on_frame: &mut impl FnMut(usize, RuntimeAddress),
) -> (usize, Outcome) {
    let mut registers = Registers::UNKNOWN;
    registers.load(|register| Some(interrupted.get(register)));
    let (mut depth, mut was_interrupted) = (0, true);
    loop {
        let Some(pc) = registers.get(cpu::PC) else { return (depth, Outcome::Failed) };
        let address = if was_interrupted { RuntimeAddress(pc) } else { within_call(pc) };
        let Some(rule) = tables.rule_at(address) else { return outside_code(depth) };
        let is_signal_return = matches!(rule, Rule::SignalReturn);
        // No call led to a signal return, so the byte before it belongs to something else.
        on_frame(
            depth,
            if is_signal_return { RuntimeAddress(cpu::strip_signature(pc)) } else { address },
        );
        depth += 1;
        let stepped = match (rule, registers.get(cpu::FP)) {
            (Rule::Unknown, _) => None,
            (Rule::Root, _) => return (depth, Outcome::Root),
            (Rule::Frame(_), Some(fp)) if ends_frame_chain(tables, fp) => {
                return (depth, Outcome::Root);
            }
            _ if depth >= bound => return (depth, Outcome::Truncated),
            (Rule::SignalReturn, _) => leave_signal_frame(&mut registers, stack),
            (Rule::Frame(rule), _) => leave_frame(rule, was_interrupted, &mut registers, stack),
        };
        if stepped.is_none() {
            return (depth, Outcome::Failed);
        }
        was_interrupted = is_signal_return;
    }
}

#[inline]
fn leave_signal_frame(registers: &mut Registers, stack: &mut impl StackMemory) -> Option<()> {
    let context = registers.get(cpu::SP)?.wrapping_add(cpu::SIGNAL_CONTEXT);
    registers
        .load(|register| stack.word_at(context.wrapping_add((register.context_word() as u64) << 3)))
}

#[inline]
fn leave_frame(
    rule: &FrameRule,
    was_interrupted: bool,
    registers: &mut Registers,
    stack: &mut impl StackMemory,
) -> Option<()> {
    let plus = |value: u64, offset: i32| value.wrapping_add(offset as u64);
    let cfa = match rule.cfa {
        Cfa::Register { base, offset } => plus(registers.get(base)?, offset),
        Cfa::Loaded { base, offset, index, add } => {
            let scaled = match index {
                Some((index, scale)) => registers.get(index)?.wrapping_mul(scale.into()),
                None => 0,
            };
            plus(stack.word_at(plus(registers.get(base)?, offset).wrapping_add(scaled))?, add)
        }
    };
    // Only a function that has made no call can have no frame.
    let sp = registers.get(cpu::SP)?;
    if cfa < sp || cfa == sp && !was_interrupted {
        return None;
    }
    let mut recover = |saved, register| match saved {
        Saved::Unchanged => registers.get(register),
        Saved::Lost => None,
        Saved::AtCfa(offset) => stack.word_at(plus(cfa, offset)),
        Saved::AtRegister(base, offset) => stack.word_at(plus(registers.get(base)?, offset)),
        Saved::InRegister(other) => registers.get(other),
    };
    let return_address = recover(rule.return_address, cpu::LINK.unwrap_or(cpu::PC))?;
    // All are recovered before any is set, since one may be found through another.
    let mut preserved = [None; cpu::PRESERVED.len()];
    for (index, value) in preserved.iter_mut().enumerate() {
        *value = recover(rule.preserved[index], cpu::PRESERVED[index]);
    }
    registers.keep_only(cpu::TRUSTED_SCRATCH);
    registers.set(cpu::PC, return_address);
    registers.set(cpu::SP, cfa);
    for (index, value) in preserved.iter().enumerate() {
        if let Some(value) = value {
            registers.set(cpu::PRESERVED[index], *value);
        }
    }
    Some(())
}

/// A return address may be past its function's end, if the call was the last instruction.
#[inline]
pub(super) fn within_call(return_address: u64) -> RuntimeAddress {
    RuntimeAddress(cpu::strip_signature(return_address).wrapping_sub(1))
}

#[inline]
fn ends_frame_chain(tables: &Tables, frame_pointer: u64) -> bool {
    cpu::FRAME_CHAIN_REACHES_ROOT
        && frame_pointer == 0
        && matches!(tables.method, Method::FramePointers)
}

/// The leaf is real wherever it is; a caller outside all code is most likely garbage.
#[inline]
fn outside_code(depth: usize) -> (usize, Outcome) {
    (if depth == 0 { 1 } else { depth }, Outcome::UnknownCode)
}
