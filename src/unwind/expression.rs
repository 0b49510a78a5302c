//! Reduces the DWARF expressions that real CFI has to forms that need no interpreter.

use gimli::{Encoding, EndianSlice, Expression, LittleEndian, Operation};

use super::cpu;
use super::register::Register;
use super::rule::{Cfa, Saved};

pub(super) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// What an expression has computed so far.
#[derive(Clone, Copy)]
enum Term {
    Constant(i32),
    Scaled(Register, u8),
    Sum { base: Register, offset: i32, index: Option<(Register, u8)> },
    Loaded { base: Register, offset: i32, index: Option<(Register, u8)>, add: i32 },
}

/// `None` for all but the general registers.
pub(super) fn register(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < cpu::REGISTERS).then_some(Register(register.0 as u8))
}

pub(super) fn cfa(expression: Expression<Bytes<'_>>, encoding: Encoding) -> Option<Cfa> {
    match reduce(expression, encoding)? {
        Term::Sum { base, offset, index: None } => Some(Cfa::Register { base, offset }),
        Term::Loaded { base, offset, index, add } => Some(Cfa::Loaded { base, offset, index, add }),
        _ => None,
    }
}

pub(super) fn saved(expression: Expression<Bytes<'_>>, encoding: Encoding) -> Option<Saved> {
    match reduce(expression, encoding)? {
        Term::Sum { base, offset, index: None } => Some(Saved::AtRegister(base, offset)),
        _ => None,
    }
}

fn reduce(expression: Expression<Bytes<'_>>, encoding: Encoding) -> Option<Term> {
    /// The longest that we understand has seven operations.
    const MAX_BYTES: usize = 64;
    if expression.0.len() > MAX_BYTES {
        return None;
    }
    let (mut operations, mut stack) = (expression.operations(encoding), Vec::new());
    while let Some(operation) = operations.next().ok()? {
        let term = match operation {
            Operation::UnsignedConstant { value } => Term::Constant(value.try_into().ok()?),
            Operation::SignedConstant { value } => Term::Constant(value.try_into().ok()?),
            Operation::RegisterOffset { register: base, offset, .. } => {
                Term::Sum { base: register(base)?, offset: offset.try_into().ok()?, index: None }
            }
            Operation::PlusConstant { value } => {
                add(stack.pop()?, Term::Constant(value.try_into().ok()?))?
            }
            Operation::Plus => {
                let right = stack.pop()?;
                add(stack.pop()?, right)?
            }
            Operation::Mul => match (stack.pop()?, stack.pop()?) {
                (Term::Constant(scale), Term::Sum { base, offset: 0, index: None }) => {
                    Term::Scaled(base, scale.try_into().ok()?)
                }
                _ => return None,
            },
            Operation::Deref { size: 8, space: false, .. } => match stack.pop()? {
                Term::Sum { base, offset, index } => Term::Loaded { base, offset, index, add: 0 },
                _ => return None,
            },
            _ => return None,
        };
        stack.push(term);
    }
    stack.pop()
}

fn add(mut left: Term, right: Term) -> Option<Term> {
    match (&mut left, right) {
        (Term::Sum { offset: sum, .. } | Term::Loaded { add: sum, .. }, Term::Constant(more)) => {
            *sum = sum.checked_add(more)?;
        }
        (Term::Sum { index: index @ None, .. }, Term::Scaled(register, scale)) => {
            *index = Some((register, scale));
        }
        _ => return None,
    }
    Some(left)
}
