//! The timer on the process's clock, which samples the threads that have none of their own.
//!
//! It has costs, so it is armed only while such threads use a material share of the CPU. Its signal
//! goes to a sleeping thread whenever the running one blocks it, and while it is armed the host's
//! readings of `CLOCK_PROCESS_CPUTIME_ID` move in ticks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::Strays;
use super::thread_state::Ticket;
use super::threads::Census;
use crate::diagnostics::Notices;
use crate::os::signal::Signal;
use crate::os::timer::CpuTimer;

/// Strays are material from this much CPU time, if it is also a hundredth of the process's.
const MATERIAL: Duration = Duration::from_millis(4);
/// Strays come in bursts, so the timer stays armed this long after one.
const HOLD: Duration = Duration::from_secs(5);
/// How long it stays off after its signals were found to miss the threads that they were for.
const BACK_OFF: Duration = Duration::from_secs(30);
/// It is judged once the strays have used this many periods.
const TRIAL_PERIODS: u32 = 40;

pub(super) struct ProcessTimer {
    timer: Option<CpuTimer>,
    armed: bool,
    period: Duration,
    notices: Arc<Notices>,
    policy: Policy,
}

impl ProcessTimer {
    pub(super) fn new(signal: Option<Signal>, period: Duration, notices: Arc<Notices>) -> Self {
        let policy = Policy::new(period, Instant::now());
        let mut timer = Self { timer: None, armed: false, period, notices, policy };
        timer.move_to(signal);
        timer
    }

    pub(super) fn move_to(&mut self, signal: Option<Signal>) {
        (self.timer, self.armed) = (None, false);
        let Some(signal) = signal else { return };
        match CpuTimer::for_process(signal, Ticket::PROCESS_TIMER.0) {
            Ok(timer) => self.timer = Some(timer),
            Err(error) => self.notices.warn(format!(
                "cannot create the process timer: {error}; short-lived threads show as [unsampled]"
            )),
        }
    }

    pub(super) fn is_armed(&self) -> bool {
        self.armed
    }

    /// Arms or disarms it after a census. `bar` is asked whenever it would be armed.
    pub(super) fn review(
        &mut self,
        census: &Census,
        strays: &Strays,
        bar: impl FnOnce() -> Option<&'static str>,
    ) {
        let Some(timer) = &self.timer else { return };
        let verdict = self.policy.review(Instant::now(), self.armed, census, strays);
        if verdict == Verdict::Futile {
            self.notices.warn("short-lived threads block the sampling signals, so their time shows as [unsampled]");
        }
        let bar = if verdict == Verdict::Arm { bar() } else { None };
        if let Some(reason) = bar {
            self.notices.note(format!("short-lived threads show as [unsampled], because {reason}"));
        }
        let wanted = verdict == Verdict::Arm && bar.is_none();
        let first = if wanted { self.period } else { Duration::ZERO };
        if wanted != self.armed && timer.set(first, self.period).is_ok() {
            self.armed = wanted;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Arm,
    Disarm,
    /// Disarm, because the strays are not taking its signal.
    Futile,
}

struct Policy {
    period: Duration,
    /// Sums that lose a quarter at each census.
    recent_strays: Duration,
    recent_process: Duration,
    /// Sums since it was armed or last judged.
    trial: Strays,
    missed_again_until: Instant,
    wanted_until: Instant,
    barred_until: Instant,
}

impl Policy {
    fn new(period: Duration, now: Instant) -> Self {
        let (recent_strays, recent_process, trial) = Default::default();
        Self {
            period,
            recent_strays,
            recent_process,
            trial,
            missed_again_until: now,
            wanted_until: now,
            barred_until: now,
        }
    }

    fn review(&mut self, now: Instant, armed: bool, census: &Census, strays: &Strays) -> Verdict {
        let is_material = |cpu: Duration, of: Duration| cpu >= MATERIAL && cpu * 100 >= of;
        let unknown = strays.cpu.saturating_sub(census.uncertainty);
        self.recent_strays = self.recent_strays * 3 / 4 + unknown;
        self.recent_process = self.recent_process * 3 / 4 + strays.process_cpu;
        if !unknown.is_zero() && is_material(self.recent_strays, self.recent_process) {
            self.wanted_until = now + HOLD;
        }
        // One batch of new threads is a pool starting. A second one so soon is churn.
        if is_material(census.missed.saturating_sub(self.period), strays.process_cpu) {
            if now < self.missed_again_until {
                self.wanted_until = now + HOLD;
            }
            self.missed_again_until = now + HOLD;
        }
        if census.blocked {
            self.barred_until = self.barred_until.max(now + HOLD);
        }

        if armed {
            self.trial.cpu += unknown;
            self.trial.sampled += strays.sampled;
        }
        if self.trial.cpu >= self.period.max(Duration::from_millis(10)) * TRIAL_PERIODS {
            let trial = std::mem::take(&mut self.trial);
            if trial.sampled * 10 < trial.cpu {
                self.barred_until = now + BACK_OFF;
                return Verdict::Futile;
            }
        }
        if (self.barred_until..self.wanted_until).contains(&now) {
            Verdict::Arm
        } else {
            Verdict::Disarm
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Arm, Disarm, Futile};
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Each step is a second in which the process used 1,000 ms: the census, the strays' share, and
    /// how much of that was sampled.
    fn verdicts<const N: usize>(steps: [(Census, u32, u32); N]) -> [Verdict; N] {
        let (mut now, mut armed) = (Instant::now(), false);
        let mut policy = Policy::new(10 * MS, now);
        steps.map(|(census, cpu, sampled)| {
            now += 1000 * MS;
            let strays = Strays { process_cpu: 1000 * MS, cpu: cpu * MS, sampled: sampled * MS };
            let verdict = policy.review(now, armed, &census, &strays);
            armed = verdict == Arm;
            verdict
        })
    }

    fn strays(cpu: u32, sampled: u32) -> (Census, u32, u32) {
        (Census::default(), cpu, sampled)
    }

    #[test]
    fn is_armed_by_material_strays_and_for_a_while_after() {
        let steps = [2, 500, 0, 0, 0, 0, 0].map(|cpu| strays(cpu, cpu));
        assert_eq!(verdicts(steps), [Disarm, Arm, Arm, Arm, Arm, Arm, Disarm]);
    }

    #[test]
    fn is_armed_by_churn_but_not_by_one_pool_starting() {
        let new_threads = || (Census { missed: 200 * MS, ..Census::default() }, 0, 0);
        assert_eq!(verdicts([new_threads(), strays(0, 0), new_threads()]), [Disarm, Disarm, Arm]);
    }

    #[test]
    fn stays_off_while_its_signals_would_go_to_sleepers() {
        let blocked = (Census { blocked: true, ..Census::default() }, 500, 500);
        assert_eq!(verdicts([strays(500, 0), blocked, strays(500, 0)]), [Arm, Disarm, Disarm]);
        assert_eq!(verdicts([500; 3].map(|cpu| strays(cpu, 0))), [Arm, Futile, Disarm]);
    }
}
