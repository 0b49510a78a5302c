//! The open window of one kind. Each second what is new in it becomes a *piece*, which the folder
//! appends to a file, so that it outlives the process.
//!
//! The pieces and the closed window share one [`Draft`], so an address is named once, in the second
//! in which it first comes up. That also spreads the work of closing.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::draft::{Column, Draft};
use super::settings::{KindSettings, PROFILE_BYTES};
use super::writer::{Writer, epoch_nanos};
use crate::collect::Moment;
use crate::export::Piece;
use crate::profile::{Gauge, Kind, PieceEncoder, Profile, WindowState};
use crate::symbolize::Effort;
use crate::tally::{Counts, LABEL_VALUES, Levels, Site, Tally};

/// How long a piece waits for lines. What is left has its name there, and its lines in the closed window.
const LINES_FOR_A_PIECE: Duration = Duration::from_millis(50);
/// How long the search for those goes on afterwards, which ends before the next piece is due.
const LINES_BETWEEN_PIECES: Duration = Duration::from_millis(600);
/// CPU samples never stop landing on new instructions. After the first window, so few of them have only
/// their names in a piece, and get their lines together once they are this many, or as the window closes.
const FEW_ADDRESSES: usize = 100;
/// A window whose file has grown to this is closed early.
const FILE_BYTES: usize = 8 << 20;

pub(super) struct Window {
    pub recorded: KindSettings,
    /// Its levels are the latest that are known, even if those came in an earlier window.
    pub counts: Counts,
    /// The flows that no piece has yet.
    unwritten: Tally,
    /// The levels that the last piece or closed window had.
    last_levels: Option<Arc<Levels>>,
    /// The resident bytes beyond the heap's profile when the window began, or when they were first known.
    unexplained: Option<i64>,
    defers_lines: bool,
    file: Option<OpenFile>,
}

/// What the pieces so far hold.
struct OpenFile {
    draft: Draft,
    encoder: PieceEncoder,
    bytes: usize,
    unsettled: Tally,
    requests: u64,
    peak: Option<Arc<Levels>>,
    lacks_lines: bool,
}

impl Window {
    pub(super) fn new(recorded: KindSettings) -> Self {
        let (counts, unwritten, last_levels, unexplained, defers_lines, file) = Default::default();
        Self { recorded, counts, unwritten, last_levels, unexplained, defers_lines, file }
    }

    pub(super) fn add(&mut self, later: Counts) {
        self.counts.extend(&later);
        match self.unwritten.is_empty() {
            true => self.unwritten = later.flows,
            false => self.unwritten.add_all(&later.flows),
        }
    }

    /// Whether to close it before its time.
    pub(super) fn is_large(&self) -> bool {
        let is_large = |file: &OpenFile| {
            file.bytes >= FILE_BYTES || file.draft.profile().memory_bytes() >= PROFILE_BYTES / 2
        };
        self.counts.flows.is_half_full() || self.file.as_ref().is_some_and(is_large)
    }

    /// Whether the host has done nothing in it that a file could tell of.
    pub(super) fn is_idle(&self) -> bool {
        self.file.is_none() && !self.has_news()
    }

    /// The agent's own work is no news, or it would write for ever about its writing. Nor are the crumbs
    /// of time that no sample explains.
    fn has_news(&self) -> bool {
        let (none, crumbs) = (Tally::default(), 5 * self.recorded.period);
        let is_hosts = |site: &Site| !site.is_agents();
        let has_changed =
            |earlier, later: &Tally| later.changes_from(earlier).any(|it| is_hosts(it.0));
        let [earlier, later] = [&self.last_levels, &self.counts.levels]
            .map(|it| it.as_ref().map_or(&none, |it| &it.tally));
        let unsettled = self.file.as_ref().map_or(&none, |file| &file.unsettled);
        (self.unwritten.iter()).any(|(site, it)| {
            is_hosts(site) && (!site.stack.frames().is_empty() || it.amount >= crumbs)
        }) || has_changed(unsettled, &self.counts.unsettled)
            || self.counts.requests.count() != self.file.as_ref().map_or(0, |file| file.requests)
            || !std::ptr::eq(earlier, later) && has_changed(earlier, later)
    }

    /// What is new since the last piece, unless the host has been idle.
    pub(super) fn piece(&mut self, writer: &mut Writer, began: Moment) -> Option<Piece> {
        let growth = self.unexplained_growth(writer);
        // A leak in C code changes nothing else.
        let written = self
            .file
            .as_ref()
            .and_then(|it| it.draft.profile().header().gauge(Gauge::UnexplainedGrowth));
        if !self.has_news() && growth.is_none_or(|it| it.abs_diff(written.unwrap_or(0)) < 4 << 20) {
            return None;
        }
        let (none, is_first) = (Tally::default(), self.file.is_none());
        let file = self.file.get_or_insert_with(|| {
            let (encoder, bytes, unsettled, requests, peak, lacks_lines) = Default::default();
            OpenFile {
                draft: writer.draft(self.recorded),
                encoder,
                bytes,
                unsettled,
                requests,
                peak,
                lacks_lines,
            }
        });
        file.requests = self.counts.requests.count();
        let OpenFile { draft, unsettled, peak, .. } = file;
        self.unwritten.limit_label_values(LABEL_VALUES, LABEL_VALUES);
        draft.add(Column::Flow, &mem::take(&mut self.unwritten));
        draft.add_change(Column::Flow, unsettled, &self.counts.unsettled);
        unsettled.clone_from(&self.counts.unsettled);
        let earlier = mem::replace(&mut self.last_levels, self.counts.levels.clone());
        if let Some(later) = &self.counts.levels {
            let earlier = earlier.as_ref().filter(|_| !is_first).map_or(&none, |it| &it.tally);
            draft.add_change(Column::Level, earlier, &later.tally);
        }
        if let Some(later) = &self.counts.peak
            && let earlier = peak.replace(later.clone())
            && earlier.as_ref().is_none_or(|earlier| !Arc::ptr_eq(earlier, later))
        {
            draft.add_change(
                Column::Peak,
                earlier.as_ref().map_or(&none, |it| &it.tally),
                &later.tally,
            );
        }
        let deadline = Instant::now() + LINES_FOR_A_PIECE;
        let least_addresses = if self.defers_lines { FEW_ADDRESSES } else { 0 };
        writer.name_new(draft, Effort { deadline: Some(deadline), least_addresses });
        file.lacks_lines |= Instant::now() >= deadline || draft.unfinished() >= FEW_ADDRESSES;
        writer.describe(draft, self.recorded, &self.counts, began, Some(WindowState::Open));
        draft.header_mut().set_gauge(Gauge::UnexplainedGrowth, growth);
        let bytes = file.encoder.encode(draft.profile());
        draft.clear_samples();
        file.bytes += bytes.len();
        Some(Piece { kind: self.recorded.kind, start: began.time, is_first, bytes: bytes.into() })
    }

    /// Goes on with the lines that a piece did not wait for, so that closing does not hold up the next.
    pub(super) fn look_for_lines(&mut self, writer: &mut Writer, since: Instant) {
        let Some(file) = self.file.as_mut().filter(|file| file.lacks_lines) else { return };
        let deadline = since + LINES_BETWEEN_PIECES;
        file.draft.reopen_unfinished();
        writer.name_new(&mut file.draft, Effort::until(Some(deadline)));
        file.lacks_lines = Instant::now() >= deadline;
    }

    /// Only the heap explains any memory.
    fn unexplained_growth(&mut self, writer: &Writer) -> Option<i64> {
        let in_use = self.counts.peak.as_ref().and(self.counts.levels.as_ref())?.total;
        let now = writer.resident?.saturating_sub_unsigned(in_use).max(0);
        Some(now - *self.unexplained.get_or_insert(now))
    }

    /// Ends it, and begins the next. The `last` one has the levels from before the shutdown began.
    pub(super) fn close(
        &mut self,
        writer: &mut Writer,
        began: Moment,
        deadline: Option<Instant>,
        is_last: bool,
    ) -> Profile {
        let before_fall = self.counts.before_fall.take().filter(|_| is_last);
        self.counts.levels = before_fall.clone().or(self.counts.levels.take());
        // The resident size is not of the same moment as the levels from before a fall.
        let growth = self.unexplained_growth(writer).filter(|_| before_fall.is_none());
        self.unexplained = self.unexplained.zip(growth).map(|(before, growth)| before + growth);
        self.defers_lines = self.recorded.kind == Kind::Cpu;
        let next = self.counts.next();
        let mut counts = mem::replace(&mut self.counts, next);
        counts.peak = Levels::highest([counts.peak, before_fall.clone()]);
        (self.unwritten, self.last_levels) = (Tally::default(), counts.levels.clone());
        let draft = self.file.take().map_or_else(|| writer.draft(self.recorded), |file| file.draft);
        let mut profile = writer.finish(draft, self.recorded, &counts, began, deadline);
        let header = profile.header_mut();
        header.set_gauge(Gauge::UnexplainedGrowth, growth);
        header.set_gauge(Gauge::LevelsTime, before_fall.map(|levels| epoch_nanos(levels.time)));
        profile
    }
}
