//! Finds the first frame of a sleeping thread that cannot be left without the frame pointer.

use crate::image::RuntimeAddress;
use crate::os::activity::Position;
use crate::unwind::rule::{PlainRule, Rule};
use crate::unwind::stack::StackMemory;
use crate::unwind::tables::Tables;
use crate::unwind::walk::within_call;

/// The first frame that needs the frame pointer, which is still what it was in the leaf.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub address: RuntimeAddress,
    pub stack_pointer: u64,
    /// Counts this frame too.
    pub depth: usize,
}

pub(super) fn first_need(
    tables: &Tables,
    stack: &mut impl StackMemory,
    position: Position,
    mut link: Option<u64>,
    bound: usize,
) -> Option<Need> {
    let mut address = RuntimeAddress(position.program_counter);
    let mut stack_pointer = position.stack_pointer;
    for depth in 1..=bound {
        match plain_rule(tables, address)? {
            PlainRule { is_from_frame_pointer: true, .. } => {
                return Some(Need { address, stack_pointer, depth });
            }
            PlainRule { is_root: false, frame_pointer: 0, reach, return_address, .. } => {
                let reached = stack_pointer.checked_add(reach.into())?;
                stack_pointer = reached.checked_add(u64::from(return_address) * 8)?;
                address = within_call(match return_address {
                    0 => link.take()?,
                    _ => stack.word_at(reached)?,
                });
            }
            _ => break,
        }
    }
    None
}

pub(super) fn plain_rule(tables: &Tables, address: RuntimeAddress) -> Option<PlainRule> {
    tables.rule_at(address).and_then(Rule::plain)
}
