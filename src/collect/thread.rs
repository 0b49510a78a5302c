//! The sampling thread's loop.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::code::CodeWatch;
use super::handover::{Command, Handover, Moment, SamplingThread, SourceCounters};
use super::slow_requests::SlowRequests;
use crate::capture::{Drain, Record, StackOptions, WAKE_SAMPLING_THREAD, saved};
use crate::image::RuntimeAddress;
use crate::os::channel::{self, Receiver, Sender, TryRecvError};
use crate::os::monitor::lock;
use crate::os::pace::{self, Hurry};
use crate::os::thread;
use crate::os::wakeup::Wakeup;
use crate::profile::{Kind, Marker};
use crate::sources::{Batch, Counters, Reach, Source};
use crate::tally::Site;
use crate::unwind::Method;

/// What has been handed over outlives the process. This leaves a tenth of a second to write it.
const BETWEEN_HANDOVERS: Duration = Duration::from_millis(900);

/// A round is paced for at most this long after its drain, or a ring might fill...
const PACED_FOR: Duration = Duration::from_millis(500);
/// ...and not at all after one of this many records.
const MANY_RECORDS: usize = 512;

pub(crate) struct Sources {
    /// In the order in which their counts are taken.
    pub all: Vec<(Kind, Box<dyn Source>)>,
    /// `None` if requests are not to be timed.
    pub slow_requests: Option<SlowRequests>,
}

/// What to sample, and how.
pub(crate) struct Sampling {
    /// Gives the sources, once no earlier agent has any.
    pub sources: Box<dyn FnOnce() -> Sources + Send>,
    pub options: StackOptions,
    pub method: Method,
    /// The C library's signal return, if it has one.
    pub restorer: Option<RuntimeAddress>,
    pub counters: Arc<SourceCounters>,
}

/// Starts the thread, which notifies `wakeup` of each handover that was not asked for. A process may
/// have only one at a time.
pub(crate) fn start(sampling: Sampling, wakeup: &'static Wakeup) -> io::Result<SamplingThread> {
    let ((requests, requested), (to_profile_thread, handovers)) =
        (channel::unbounded(), channel::unbounded());
    thread::spawn(c"pilotlight-samp", move || {
        // The channel closes last, so that whoever sees it closed may start another thread.
        Sampler::new(sampling).run(&requested, &to_profile_thread, wakeup);
    })?;
    Ok(SamplingThread { requests: Some(requests), handovers })
}

struct Sampler {
    sources: Vec<ActiveSource>,
    slow_requests: Option<SlowRequests>,
    code: CodeWatch,
    options: StackOptions,
    counters: Arc<SourceCounters>,
}

/// The source stops before its drain does.
struct ActiveSource {
    kind: Kind,
    source: Box<dyn Source>,
    drain: Option<Drain>,
    counters: Counters,
}

impl Sampler {
    fn new(Sampling { sources, options, counters, method, restorer }: Sampling) -> Self {
        let code = CodeWatch::new(method, restorer);
        let run = |(kind, source): (Kind, Box<dyn Source>)| {
            let mut drain = source.channel().map(|(it, slots)| Drain::new(it, slots, options));
            drain.iter_mut().for_each(|drain| drain.publish(code.current()));
            ActiveSource { kind, source, drain, counters: Counters::default() }
        };
        let Sources { all, slow_requests } = sources();
        Self { sources: all.into_iter().map(run).collect(), slow_requests, code, options, counters }
    }

    fn run(mut self, requests: &Receiver<Command>, handovers: &Sender<Handover>, wakeup: &Wakeup) {
        let (mut asked, mut handover_at) = (None, Instant::now() + BETWEEN_HANDOVERS);
        let (mut released_at, mut hurry) = (Instant::now(), None);
        loop {
            let now = Instant::now();
            match requests.try_recv() {
                // Waiting for whole tables may take half the time, and only if they are under way.
                Ok(Command::Settle(Some(_))) if !self.code.is_compiling() => {
                    asked = Some(Some(now))
                }
                Ok(Command::Settle(deadline)) => {
                    asked = Some(deadline.map(|at| now + (at - now) / 2))
                }
                Ok(Command::Start(kind, source)) => {
                    let (drain, counters) = Default::default();
                    self.sources.push(ActiveSource { kind, source, drain, counters });
                    continue;
                }
                Ok(Command::Stop(kind)) => {
                    self.sources.retain(|active| active.kind != kind);
                    self.slow_requests.iter_mut().for_each(|slow| slow.forget(kind));
                    continue;
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return self.stop(),
            }
            let may_settle =
                |by: &mut Option<_>| self.code.has_tables() || by.is_some_and(|by| by <= now);
            let settling = asked.take_if(may_settle);
            let (is_settling, may_hold) = (settling.is_some(), settling.flatten().is_none());
            // A little early is better than another wake.
            let is_due = now + BETWEEN_HANDOVERS / 4 >= handover_at
                || self.sources.iter().any(|active| active.source.is_half_full());
            let reach = match is_settling {
                true => Some(Reach::Settled),
                false => (is_due && handovers.is_empty()).then_some(Reach::Partial),
            };
            let taken_at = Moment::now();
            self.sources.iter_mut().for_each(|active| active.source.before_drain());
            if let Some(reach) = reach {
                self.sources.iter_mut().for_each(|active| active.source.prepare(reach));
            }
            let got_first_tables = self.count_records(reach.is_some());
            if asked.is_some() || self.needs_tables() {
                self.code.start_compiling();
            }
            // Once the saved stacks have filled their log, samples have no callers.
            let lacks_tables = !self.code.has_tables() && saved::is_filling();
            hurry = lacks_tables.then(|| hurry.take().unwrap_or_else(Hurry::new));
            let code = self.code.current();
            let pauses = self.sources.iter_mut().map(|active| active.source.maintain(code));
            let next_due = Instant::now() + pauses.fold(BETWEEN_HANDOVERS, Duration::min);

            let handover = reach.map(|reach| self.take(reach, taken_at, may_hold));
            self.report();
            if is_settling || is_due {
                handover_at = now + BETWEEN_HANDOVERS;
            }
            let is_half_full = self.sources.iter().any(|active| active.source.is_half_full());
            if got_first_tables || is_half_full && reach.is_none() && handovers.is_empty() {
                handover_at = now;
            }
            let has_counts = |it: &Handover| it.batch.iter().any(|(_, counts)| !counts.is_empty());
            if let Some(handover) = handover.filter(|it| is_settling || has_counts(it)) {
                let _ = handovers.send(handover);
                if !is_settling {
                    wakeup.notify();
                }
            }
            if is_settling && released_at.elapsed() >= BETWEEN_HANDOVERS {
                thread::between_jobs();
                released_at = now;
            }
            pace::step();
            if !got_first_tables {
                let others = [asked.flatten(), self.code.next_look(), Some(handover_at)];
                let wake_at = others.into_iter().flatten().fold(next_due, Instant::min);
                WAKE_SAMPLING_THREAD.wait(wake_at.saturating_duration_since(Instant::now()));
            }
        }
    }

    /// Leaves no saved stack for the next agent.
    fn stop(mut self) {
        self.sources.clear();
        saved::close();
        Drain::take_saved(saved::Entries::so_far(), &[], &self.code.current().tables);
    }

    /// Without optimization, whole tables take most of a second of CPU time. A short program is spared
    /// that, and its profile too: its stacks are all saved, and need the rules of few functions.
    fn needs_tables(&self) -> bool {
        let cannot_save = |active: &ActiveSource| active.drain.is_none();
        !cfg!(unoptimized) || saved::is_filling() || self.sources.iter().any(cannot_save)
    }

    /// A record is counted only after a look at the loader that came after it: only then is it known
    /// which images its addresses were in. Returns whether the first tables have just come.
    fn count_records(&mut self, is_handing_over: bool) -> bool {
        let drains = self.sources.iter_mut().enumerate();
        let drains = drains.filter_map(|(index, active)| Some((index, active.drain.as_mut()?)));
        let taken: Vec<_> = drains.map(|(index, drain)| (index, drain.take())).collect();
        let count: usize = taken.iter().map(|(_, records)| records.len()).sum();
        pace::finish_by(Instant::now() + PACED_FOR * u32::from(count < MANY_RECORDS));
        let had_tables = self.code.has_tables();
        if self.code.follow() {
            let drains = self.sources.iter_mut().filter_map(|active| active.drain.as_mut());
            drains.for_each(|drain| drain.publish(self.code.current()));
        }
        for (index, records) in taken {
            records.into_iter().for_each(|record| self.count(index, record));
        }
        if had_tables {
            saved::close();
        }
        if had_tables || is_handing_over {
            let entries = saved::Entries::so_far();
            let tables = self.code.tables_for(&entries);
            let drains: Vec<_> = self.sources.iter().map(|active| active.drain.as_ref()).collect();
            for (index, record) in Drain::take_saved(entries, &drains, &tables) {
                self.count(index, record);
            }
        }
        self.code.has_tables() && !had_tables
    }

    fn count(&mut self, index: usize, record: Record) {
        pace::step();
        let ActiveSource { source, counters, .. } = &mut self.sources[index];
        let site = Site {
            stack: self.code.resolve(&record),
            labels: record.labels.clone(),
            thread_name: Some(record.thread_name),
            thread: self.options.separate.threads.then_some(record.thread),
            cpu: self.options.separate.cpus.then_some(record.cpu),
            ..Site::default()
        };
        counters.taken += 1;
        counters.truncated += u64::from(site.stack.marker() == Some(Marker::Truncated));
        counters.failed += u64::from(site.stack.marker() == Some(Marker::UnwindFailed));
        source.count(site, &record);
    }

    fn take(&mut self, reach: Reach, taken_at: Moment, may_hold: bool) -> Handover {
        let requests = self.slow_requests.as_mut().map(SlowRequests::look).unwrap_or_default();
        let mut batch = Batch::default();
        for ActiveSource { kind, source, .. } in &mut self.sources {
            let counts = source.take(reach, &batch);
            batch[*kind] = Some(counts);
        }
        self.slow_requests.iter_mut().for_each(|slow| slow.decide(&mut batch, &requests, may_hold));
        Handover { batch, reach, taken_at, images: self.code.current().images.clone() }
    }

    fn report(&mut self) {
        for ActiveSource { kind, source, drain, counters } in &mut self.sources {
            counters.lost = drain.as_ref().map_or(0, Drain::lost);
            source.report(counters);
            lock(&self.counters)[*kind] = Some(*counters);
        }
    }
}
