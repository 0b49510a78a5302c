//! When each trigger is looked at, and how often it may fire.

use std::path::Path;
use std::time::{Duration, Instant};

use super::cpu::CpuWatch;
use super::memory::MemoryWatch;
use super::settings::TriggerSettings;
use crate::diagnostics::Notices;
use crate::os::clock::process_cpu;

/// Memory can fill quickly, and a look costs a few small reads.
const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

/// Each trigger has its own cooldown, so that a busy CPU cannot silence the one for memory.
pub(crate) struct Triggers {
    cpu: Option<(CpuWatch, Cooldown)>,
    memory: Option<(MemoryWatch, Cooldown)>,
    next_look: Instant,
}

impl Triggers {
    pub(crate) fn new(settings: TriggerSettings, notices: &Notices) -> Self {
        let cooldown = Cooldown { length: settings.cooldown, began: None };
        let cpu = settings.cpu.map(|(percent, length)| CpuWatch::new(percent, length));
        let memory = settings.memory.map(|at| MemoryWatch::new(at, Path::new("/"), notices));
        Self {
            cpu: cpu.zip(Some(cooldown)),
            memory: memory.zip(Some(cooldown)),
            next_look: Instant::now(),
        }
    }

    /// When to [`look`](Self::look) next, if there is anything to look at.
    pub(crate) fn due(&self) -> Option<Instant> {
        (self.cpu.is_some() || self.memory.is_some()).then_some(self.next_look)
    }

    /// The reasons for a dump, if it is time for a look.
    pub(crate) fn look(&mut self, now: Instant) -> Vec<String> {
        if now < self.next_look {
            return Vec::new();
        }
        self.next_look = now + BETWEEN_LOOKS;
        let memory =
            (self.memory.as_mut()).and_then(|(watch, cooldown)| cooldown.pass(watch.look()?, now));
        let cpu = (self.cpu.as_mut()).and_then(|(watch, cooldown)| {
            cooldown.pass(watch.look(Instant::now(), process_cpu())?, now)
        });
        memory.into_iter().chain(cpu).collect()
    }
}

#[derive(Clone, Copy)]
struct Cooldown {
    length: Duration,
    began: Option<Instant>,
}

impl Cooldown {
    /// Lets `reason` through, unless the last one was too recent.
    fn pass(&mut self, reason: String, now: Instant) -> Option<String> {
        if self.began.is_some_and(|began| now - began < self.length) {
            return None;
        }
        self.began = Some(now);
        Some(reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_condition_fires_once_a_cooldown() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut cooldown = Cooldown { length: second * 4, began: None };
        let fired = (0..10).filter(|&n| cooldown.pass(String::new(), start + second * n).is_some());
        assert_eq!(Vec::from_iter(fired), [0, 4, 8]);
    }
}
