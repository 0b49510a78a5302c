//! Walks a stack. All of it runs in the signal handler.
//!
//! Nearly every stack needs only plain rules, and so only three registers. The first rule of another
//! kind starts the walk again with all the registers, which is several times slower.
//!
//! A frame that is in no image's code is recorded as a [`Guess`]. Each step must move up the stack,
//! except through a signal frame, which may lead to another stack.

use super::cpu;
use super::guess::{self, Guess};
use super::registers::{Interrupted, Registers};
use super::rule::{Cfa, FrameRule, PlainRule, Rule, Saved};
use super::stack::StackMemory;
use super::tables::{Method, Tables};
use crate::image::RuntimeAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub end: End,
    /// Some frame is in no image that the tables know.
    pub met_unknown_code: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// The last frame has no caller.
    Root,
    /// There are more frames than the bound.
    Truncated,
    /// The last frame's caller could not be found.
    Failed,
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
    if let Some((depth, end)) = walk_plain(tables, interrupted, stack, bound, &mut on_frame) {
        return (depth, Outcome { end, met_unknown_code: false });
    }
    walk_fully(tables, interrupted, stack, bound, &mut on_frame)
}

/// `None` at a rule that is not plain.
#[cfg_attr(not(unoptimized), inline(always))]
fn walk_plain(
    tables: &Tables,
    interrupted: &Interrupted,
    stack: &mut impl StackMemory,
    bound: usize,
    on_frame: &mut impl FnMut(usize, RuntimeAddress),
) -> Option<(usize, End)> {
    let mut address = interrupted.program_counter();
    let (mut sp, mut fp) = (interrupted.get(cpu::SP), interrupted.get(cpu::FP));
    let (mut depth, cache) = (0, &*tables.cache);
    loop {
        let rule = match cache.callers.get(address) {
            Some(rule) => rule,
            None => {
                let rule = match cache.all.get(address) {
                    Some(rule) => rule,
                    None => look_up(tables, address)?,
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
            return Some((depth, End::Root));
        }
        let base = if rule.is_from_frame_pointer { fp } else { sp };
        if depth >= bound {
            return Some((depth, End::Truncated));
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
            return Some((depth, End::Failed));
        };
        (address, sp, fp) = (within_call(return_address), cfa, callers_fp);
    }
}

#[cold]
#[inline(never)]
fn look_up(tables: &Tables, address: RuntimeAddress) -> Option<PlainRule> {
    let plain = tables.rule_at(address)?.plain()?;
    tables.cache.all.put(address, plain);
    Some(plain)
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
    let (mut depth, mut was_interrupted, mut met_unknown_code) = (0, true, false);
    let end = loop {
        let Some(pc) = registers.get(cpu::PC) else { break End::Failed };
        // musl's entry point jumps on with no return address, where that is a register.
        if cfg!(target_env = "musl") && cpu::LINK.is_some() && pc == 0 && !was_interrupted {
            break End::Root;
        }
        let address = if was_interrupted { RuntimeAddress(pc) } else { within_call(pc) };
        let (rule, frame) = match tables.rule_at(address) {
            // No call led to a signal return, so the byte before it belongs to something else.
            Some(rule @ Rule::SignalReturn) => (rule, RuntimeAddress(cpu::strip_signature(pc))),
            Some(rule) => (rule, address),
            None => {
                met_unknown_code = true;
                let Some(frame) = Guess(address).tagged() else { break End::Failed };
                (guessed_rule(&registers, stack, depth, was_interrupted), frame)
            }
        };
        on_frame(depth, frame);
        depth += 1;
        let stepped = match (rule, registers.get(cpu::FP)) {
            (Rule::Unknown, _) => None,
            (Rule::Root, _) => break End::Root,
            (Rule::Frame(_), Some(fp)) if ends_frame_chain(tables, fp) => break End::Root,
            _ if depth >= bound => break End::Truncated,
            (Rule::SignalReturn, _) => leave_signal_frame(&mut registers, stack),
            (Rule::Frame(rule), _) => leave_frame(rule, was_interrupted, &mut registers, stack),
        };
        if stepped.is_none() {
            break End::Failed;
        }
        was_interrupted = matches!(rule, Rule::SignalReturn);
    };
    (depth.max(1), Outcome { end, met_unknown_code })
}

#[cold]
#[inline(never)]
fn guessed_rule(
    registers: &Registers,
    stack: &mut impl StackMemory,
    depth: usize,
    was_interrupted: bool,
) -> &'static Rule {
    let pointers = registers.get(cpu::FP).zip(registers.get(cpu::SP));
    let height = pointers.map_or(u64::MAX, |(fp, sp)| fp.wrapping_sub(sp));
    if !was_interrupted {
        return guess::in_body(height);
    }
    // Only the leaf's code is sure to stay mapped while it is read.
    let pc = registers.get(cpu::PC).filter(|_| depth == 0);
    let instruction = pc.and_then(|pc| stack.leaf_instruction(pc));
    instruction.map_or(&Rule::Unknown, |it| guess::at_instruction(it, height))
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
