//! Works out rules from machine code that has no CFI, as all of musl is.
//!
//! It needs no symbols, so a stripped program is as good as any. Wherever no instruction leads on to
//! the next, it supposes that a function begins, or else a case of the last jump table, and follows
//! the stack pointer along every path from there. The rules are kept only if all paths agree where
//! they meet, each return finds the stack as it was on entry, and something bears the supposition out.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod decode;
mod frame;
mod instruction;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::rule::Rule;
use crate::image::ElfAddress;
use crate::os::pace;
use frame::Frame;
use instruction::{Flow, Instruction};

/// All of musl has about 100,000. Each takes 80 bytes here, for a moment.
const MOST_INSTRUCTIONS: usize = if cfg!(test) { 1 << 20 } else { 1 << 17 };
/// Compilers' code needs a few passes, and two or three visits of an instruction.
const MOST_PASSES: usize = 32;

/// Rules for these stretches of code, which are in order. Each holds up to the next.
pub(super) fn rules(
    stretches: impl Iterator<Item = (ElfAddress, Vec<u8>)>,
) -> impl Iterator<Item = (ElfAddress, Rule)> {
    let mut code = Code::default();
    stretches.for_each(|(start, bytes)| code.decode(start.0, &bytes));
    code.find_calls_that_return();
    code.find_frames();
    code.0.into_iter().flat_map(|Step { bytes, instruction, frame, .. }| {
        let rule = frame.map_or(Rule::Unknown, |frame| frame.rule(instruction.flow));
        [(ElfAddress(bytes.start), rule), (ElfAddress(bytes.end), Rule::Unknown)]
    })
}

/// An instruction, and what is known of it.
struct Step {
    bytes: Range<u64>,
    instruction: Instruction,
    is_called: bool,
    is_jumped_to: bool,
    is_pointed_at: bool,
    /// Some path from here may lead back to the caller.
    may_return: bool,
    /// Before the instruction.
    frame: Option<Frame>,
}

/// By address.
#[derive(Default)]
struct Code(Vec<Step>);

impl Code {
    /// Stops at bytes that are no instruction, since it is not known where the next one begins.
    fn decode(&mut self, mut address: u64, mut bytes: &[u8]) {
        let before = self.0.len();
        while self.0.len() < MOST_INSTRUCTIONS
            && let Some((length, instruction)) = decode::instruction(bytes, address)
            && let Some(end) = address.checked_add(length as u64)
        {
            pace::step();
            // Most stretches are only what lies between two functions.
            if self.0.len() > before || instruction.flow != Flow::Padding {
                let (is_called, is_jumped_to, is_pointed_at, may_return, frame) =
                    Default::default();
                self.0.push(Step {
                    bytes: address..end,
                    instruction,
                    is_called,
                    is_jumped_to,
                    is_pointed_at,
                    may_return,
                    frame,
                });
            }
            (address, bytes) = (end, &bytes[length..]);
        }
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        self.0.binary_search_by_key(&address, |step| step.bytes.start).ok()
    }

    /// Where the function may go after an instruction: to the next one, and to another.
    fn successors(&self, index: usize) -> (Option<usize>, Option<u64>) {
        let Step { bytes, instruction, .. } = &self.0[index];
        let adjoins = |next: &Step| next.bytes.start == bytes.end;
        let next = self.0.get(index + 1).is_some_and(adjoins).then_some(index + 1);
        match instruction.flow {
            Flow::Next | Flow::Padding | Flow::Point(_) | Flow::IndirectCall => (next, None),
            Flow::Call(callee) => (next.filter(|_| self.may_return(callee)), None),
            Flow::Branch(target) => (next, Some(target)),
            Flow::Jump(target) => (None, Some(target)),
            Flow::IndirectJump | Flow::Return | Flow::Trap => (None, None),
        }
    }

    fn may_return(&self, address: u64) -> bool {
        self.index_of(address).is_none_or(|index| self.0[index].may_return)
    }

    /// What follows any other call is no part of its caller.
    fn find_calls_that_return(&mut self) {
        for _ in 0..MOST_PASSES {
            let mut has_changed = false;
            for index in (0..self.0.len()).rev() {
                if self.0[index].may_return {
                    continue;
                }
                pace::step();
                let flow = self.0[index].instruction.flow;
                if let Flow::Call(function) | Flow::Point(function) = flow
                    && let Some(function) = self.index_of(function)
                {
                    self.0[function].is_called |= flow.is_call();
                    self.0[function].is_pointed_at = true;
                }
                let (next, target) = self.successors(index);
                if let Some(target) = target.and_then(|target| self.index_of(target)) {
                    self.0[target].is_jumped_to = true;
                }
                self.0[index].may_return = matches!(flow, Flow::Return | Flow::IndirectJump)
                    || next.is_some_and(|next| self.0[next].may_return)
                    || target.is_some_and(|target| self.may_return(target));
                has_changed |= self.0[index].may_return;
            }
            if !has_changed {
                break;
            }
        }
    }

    fn find_frames(&mut self) {
        let (mut visits_left, mut visited) = (MOST_PASSES * self.0.len(), Vec::new());
        let (mut at_jump_table, mut is_led_to, mut end) = (None, false, 0);
        for index in 0..self.0.len() {
            let Step { ref bytes, instruction, is_called, frame, .. } = self.0[index];
            is_led_to &= std::mem::replace(&mut end, bytes.end) == bytes.start;
            if instruction.flow == Flow::Padding && !is_called {
                continue;
            }
            if frame.is_none() && (is_called || !is_led_to) {
                for supposed in [Some(Frame::ENTRY), at_jump_table].into_iter().flatten() {
                    let is_proven = self.follow(index, supposed, &mut visited) == Some(true);
                    visits_left = visits_left.saturating_sub(visited.len());
                    if is_proven {
                        visited.clear();
                        break;
                    }
                    visited.drain(..).for_each(|index| self.0[index].frame = None);
                }
                if visits_left == 0 {
                    return;
                }
            }
            if instruction.flow == Flow::IndirectJump {
                at_jump_table = self.0[index].frame.filter(|it| !it.is_entry()).or(at_jump_table);
            }
            is_led_to = matches!(instruction.flow, Flow::Next | Flow::Point(_) | Flow::Branch(_));
        }
    }

    /// A call may never return, though it seems to. What follows it is then the next function, or
    /// another's way to fail, where no return would show the mistake.
    fn may_be_anothers(&self, index: usize) -> bool {
        let steps = self.0[index..].iter().take(16);
        let first = steps.enumerate().find(|(_, step)| step.instruction.flow != Flow::Padding);
        first.is_none_or(|(padding, step)| {
            step.is_called || if step.is_jumped_to { !step.may_return } else { padding > 0 }
        })
    }

    /// Gives a frame to all that can be reached from `start`, and lists it in `visited`. `None` at a
    /// contradiction, and otherwise whether anything bears the first frame out.
    fn follow(&mut self, start: usize, first: Frame, visited: &mut Vec<usize>) -> Option<bool> {
        let mut is_proven = self.0[start].is_pointed_at && first.is_entry();
        let mut paths = vec![(start, first)];
        // Meeting a frame proves something only if it is from an earlier search.
        let mut met = Vec::new();
        while let Some((index, frame)) = paths.pop() {
            pace::step();
            let step = &mut self.0[index];
            (!step.is_called || frame.is_entry()).then_some(())?;
            if let Some(known) = step.frame {
                known.agrees_with(frame).then_some(())?;
                met.push(index);
                continue;
            }
            step.frame = Some(frame);
            visited.push(index);
            let Instruction { flow, effects } = step.instruction;
            let (next, target) = self.successors(index);
            let target = target.map(|target| self.index_of(target));
            if flow == Flow::Return || target == Some(None) {
                (frame.is_entry() || frame.is_lost()).then_some(())?;
                is_proven |= frame.is_entry();
            } else if frame.rule(flow) == Rule::Root {
                continue;
            } else if flow.is_call() && frame.is_ready_to_call() {
                // It is all the proof there is for a function that never returns.
                is_proven |= first.is_entry();
            } else if flow.is_call() && frame.knows_the_stack_pointer() {
                // GCC skips the alignment for some calls within a file, but more often this is the
                // middle of a function that was taken for its start.
                (self.0[start].is_called || !frame.is_entry()).then_some(())?;
            }
            let after = effects.into_iter().fold(frame, Frame::after);
            let next = next.filter(|&next| !flow.is_call() || !self.may_be_anothers(next));
            paths.extend([target.flatten(), next].into_iter().flatten().map(|to| (to, after)));
        }
        if !is_proven {
            let own: foldhash::HashSet<_> = visited.iter().collect();
            is_proven = met.iter().any(|index| !own.contains(index));
        }
        Some(is_proven)
    }
}
