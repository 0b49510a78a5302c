//! Compiles `.eh_frame` into a table. What is damaged or not understood becomes `Rule::Unknown`.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, EhFrame, EhFrameOffset, LittleEndian,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow,
};

use super::expression::{self, Bytes, register};
use super::rule::{Cfa, FrameRule, Rule, Saved};
use super::table::{Table, TableBuilder};
use super::{cpu, infer, plt};
use crate::image::ElfAddress;
use crate::os::process::discard;
use crate::os::{pace, sort};

/// What compilers' CFI takes, for an estimate of how much there will be.
const LEAST_BYTES_A_FUNCTION: usize = 20;
const LEAST_BYTES_A_ROW: usize = 4;

/// Some bytes of an image, and where the linker put them.
#[derive(Default)]
pub(super) struct Placed {
    pub address: ElfAddress,
    pub bytes: Vec<u8>,
}

/// Small, since there is one for each function. A PLT's own rules come first, and so win over the
/// linker's CFI for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Plt { index: u32 },
    Function { offset: u32 },
}

/// Reads some of an image's instructions, or gives none.
pub(super) type ReadCode<'a> = &'a dyn Fn(Range<ElfAddress>) -> (ElfAddress, Vec<u8>);

/// Compiles the rules for `code`: those of every function, or of those whose entries are at `only`.
/// With `read_code`, and on musl, rules are inferred for what has no CFI.
pub(super) fn compile(
    code: Range<ElfAddress>,
    eh_frame: &Placed,
    plts: &[Placed],
    only: Option<&[EhFrameOffset]>,
    read_code: Option<ReadCode<'_>>,
) -> Table {
    let mut cfi = Cfi::new(eh_frame);
    // Known when compiling, so that programs for other C libraries carry none of it.
    let read_code = read_code.filter(|_| cfg!(any(target_env = "musl", fuzzing)));
    let inferred = read_code.map(|read| infer::rules(cfi.gaps(&code).map(read)));
    let mut inferred = inferred.into_iter().flatten().peekable();
    // Room that is never used is never resident, whereas growing leaves freed copies behind.
    let mut pieces = Vec::with_capacity(eh_frame.bytes.len() / LEAST_BYTES_A_FUNCTION + plts.len());
    pieces.extend(plts.iter().zip(0..).map(|(plt, index)| (plt.address, Piece::Plt { index })));
    match only {
        Some(offsets) => {
            pieces.extend(offsets.iter().filter_map(|&offset| cfi.function_at(offset)))
        }
        None => cfi.for_each_function(|function, offset| {
            pieces.push((function.start, Piece::Function { offset }))
        }),
    }
    pieces.retain(|(start, _)| code.contains(start));
    sort::by(&mut pieces, Ord::cmp);

    let mut table = TableBuilder::new(code, eh_frame.bytes.len() / LEAST_BYTES_A_ROW);
    let mut covered_to = ElfAddress(0);
    for &(start, piece) in &pieces {
        pace::step();
        if start < covered_to {
            continue;
        }
        while let Some((address, rule)) = inferred.next_if(|&(address, _)| address <= start) {
            table.push(address, &rule);
        }
        let mut push = |address, rule: &Rule| {
            covered_to = address;
            table.push(address, rule);
        };
        match piece {
            Piece::Plt { index } => {
                for (offset, rule) in plt::rules(&plts[index as usize].bytes) {
                    push(ElfAddress(start.0.saturating_add(offset as u64)), &rule);
                }
            }
            Piece::Function { offset } => {
                let end = cfi.rules_of(EhFrameOffset(offset as usize), &mut push).unwrap_or(start);
                push(end, &Rule::Unknown);
            }
        }
    }
    inferred.for_each(|(address, rule)| table.push(address, &rule));
    discard(pieces);
    table.finish()
}

type Cie<'a> = CommonInformationEntry<Bytes<'a>>;

struct Cfi<'a> {
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    cies: HashMap<usize, Cie<'a>>,
    context: UnwindContext<usize>,
}

impl<'a> Cfi<'a> {
    fn new(eh_frame: &'a Placed) -> Self {
        let mut section = EhFrame::new(&eh_frame.bytes, LittleEndian);
        section.set_address_size(8);
        section.set_vendor(cpu::VENDOR);
        let bases = BaseAddresses::default().set_eh_frame(eh_frame.address.0);
        Self { section, bases, cies: HashMap::default(), context: UnwindContext::new() }
    }

    /// The parts of `code` that no entry covers, in order.
    fn gaps(
        &mut self,
        code: &Range<ElfAddress>,
    ) -> impl Iterator<Item = Range<ElfAddress>> + use<> {
        /// Functions are aligned to this at most, and what lies between them is not worth a read.
        const PADDING: u64 = 16;
        let mut functions = vec![(code.end, code.end)];
        self.for_each_function(|function, _| functions.push((function.start, function.end)));
        sort::by(&mut functions, Ord::cmp);
        let mut covered_to = code.start;
        functions.into_iter().filter_map(move |(start, end)| {
            let gap = covered_to..start;
            covered_to = covered_to.max(end);
            (gap.end.0.saturating_sub(gap.start.0) >= PADDING).then_some(gap)
        })
    }

    /// Gives `visit` each function's code, and the offset of its entry.
    fn for_each_function(&mut self, mut visit: impl FnMut(Range<ElfAddress>, u32)) {
        let mut entries = self.section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            pace::step();
            match entry {
                CieOrFde::Cie(cie) => _ = self.cies.insert(cie.offset(), cie),
                CieOrFde::Fde(partial) => {
                    if let Ok(function) = partial.parse(|_, _, offset| self.cie(offset))
                        && let Ok(offset) = function.offset().try_into()
                    {
                        let (start, end) = (function.initial_address(), function.end_address());
                        visit(ElfAddress(start)..ElfAddress(end), offset);
                    }
                }
            }
        }
    }

    fn function_at(&self, offset: EhFrameOffset) -> Option<(ElfAddress, Piece)> {
        let function =
            self.section.fde_from_offset(&self.bases, offset, |_, _, cie| self.cie(cie)).ok()?;
        let piece = Piece::Function { offset: offset.0.try_into().ok()? };
        Some((ElfAddress(function.initial_address()), piece))
    }

    fn cie(&self, offset: EhFrameOffset) -> gimli::Result<Cie<'a>> {
        match self.cies.get(&offset.0) {
            Some(cie) => Ok(cie.clone()),
            None => self.section.cie_from_offset(&self.bases, offset),
        }
    }

    /// Gives `push` the rules of one function, and returns where the last good one ends.
    fn rules_of(
        &mut self,
        offset: EhFrameOffset,
        push: &mut impl FnMut(ElfAddress, &Rule),
    ) -> Option<ElfAddress> {
        let function =
            self.section.fde_from_offset(&self.bases, offset, |_, _, cie| self.cie(cie)).ok()?;
        let mut rows = function.rows(&self.section, &self.bases, &mut self.context).ok()?;
        let mut end = None;
        while let Ok(Some(row)) = rows.next_row() {
            let span = row.start_address()..row.end_address().min(function.end_address());
            if !span.is_empty() {
                let rule = translate(row, function.cie(), &self.section).unwrap_or(Rule::Unknown);
                push(ElfAddress(span.start), &rule);
                end = Some(ElfAddress(span.end));
            }
        }
        end
    }
}

fn translate<'a>(
    row: &UnwindTableRow<usize>,
    cie: &Cie<'a>,
    section: &EhFrame<Bytes<'a>>,
) -> Option<Rule> {
    let saved = |rule: &RegisterRule<usize>| match rule {
        RegisterRule::SameValue => Some(Saved::Unchanged),
        RegisterRule::Offset(offset) => Some(Saved::AtCfa((*offset).try_into().ok()?)),
        RegisterRule::Register(other) => Some(Saved::InRegister(register(*other)?)),
        RegisterRule::Expression(at) => expression::saved(at.get(section).ok()?, cie.encoding()),
        _ => None,
    };

    let column = cie.return_address_register();
    let return_address = match row.register(column) {
        Some(RegisterRule::Undefined) => return Some(Rule::Root),
        None | Some(RegisterRule::SameValue) => match register(column)? {
            cpu::PC => return None,
            link if Some(link) == cpu::LINK => Saved::Unchanged,
            other => Saved::InRegister(other),
        },
        Some(rule) => saved(&rule)?,
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register: base, offset } => {
            Cfa::Register { base: register(*base)?, offset: (*offset).try_into().ok()? }
        }
        CfaRule::Expression(value) => expression::cfa(value.get(section).ok()?, cie.encoding())?,
    };
    let mut frame = FrameRule::new(cfa, return_address);
    for (number, rule) in row.registers() {
        let number = register(*number);
        // Code that switches stacks, such as `longjmp`, has a caller's stack that is not at the CFA.
        if number == Some(cpu::SP) && *rule != RegisterRule::ValOffset(0) {
            return None;
        }
        if let Some(index) = cpu::PRESERVED.iter().position(|&kept| Some(kept) == number) {
            frame.preserved[index] = saved(rule).unwrap_or(Saved::Lost);
        }
    }
    Some(Rule::Frame(frame))
}
