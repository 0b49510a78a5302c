use std::time::{Duration, Instant};

use super::*;
use crate::export::sink::{Retry, Sink, SinkError};
use crate::export::snapshot::Snapshot;
use crate::os::channel::{Receiver, Sender, unbounded};
use crate::os::job_thread;
use crate::profile::testing::profile_of;

struct Scripted<F>(F);

impl<F: FnMut(&Snapshot) -> Result<(), SinkError> + Send + 'static> Sink for Scripted<F> {
    fn deliver(&mut self, snapshot: &Snapshot) -> Result<(), SinkError> {
        self.0(snapshot)
    }
}

/// A queue whose sink answers its nth call by `script`, and the totals that it accepted.
fn queue(
    script: impl FnMut(usize) -> Result<(), SinkError> + Send + 'static,
) -> ([Queue; 1], Receiver<i64>) {
    queue_for(Duration::from_millis(1), script)
}

fn queue_for(
    window: Duration,
    mut script: impl FnMut(usize) -> Result<(), SinkError> + Send + 'static,
) -> ([Queue; 1], Receiver<i64>) {
    let ((accepted, totals), mut calls) = (unbounded(), 0..);
    let sink = Scripted(move |snapshot: &Snapshot| {
        script(calls.next().unwrap())?;
        accepted.send(snapshot.profile().unwrap().total(0)).map_err(SinkError::permanent)
    });
    let settings = QueueSettings {
        name: "test".into(),
        thread_name: c"test",
        memory_bytes: 2000,
        window,
        disk: None,
    };
    ([Queue::start(Recipient::Sink(Box::new(sink)), settings)], totals)
}

fn window(total: i64) -> Snapshot {
    Snapshot::new(&profile_of(&[&format!("main f{total} {total}")]))
}

fn after(milliseconds: u64) -> Instant {
    Instant::now() + Duration::from_millis(milliseconds)
}

fn counts(queue: &Queue) -> [u64; 4] {
    let status = queue.status();
    [status.deliveries, status.failures, status.given_up, status.pending]
}

#[test]
fn a_flush_rides_out_a_hiccup_and_keeps_the_order() {
    let (queues, totals) =
        queue(|call| if call == 1 { Err(SinkError::temporary("no")) } else { Ok(()) });
    (1..=3).for_each(|total| queues[0].submit(window(total)));
    assert!(flush(&queues, after(20_000)));
    assert!(totals.try_iter().eq([1, 2, 3]));
    assert_eq!(counts(&queues[0]), [3, 1, 0, 0]);
}

#[test]
fn a_panic_costs_one_window() {
    let (queues, totals) = queue(|call| if call == 0 { panic!("oops") } else { Ok(()) });
    queues[0].submit(window(1));
    assert!(!flush(&queues, after(20_000)));
    queues[0].submit(window(2));
    assert!(stop(&queues, after(20_000)));
    assert!(totals.iter().eq([2]), "and the sink has been dropped");
    assert_eq!(queues[0].status().last_error.unwrap(), "the sink panicked: oops");
}

#[test]
fn a_window_that_the_sink_may_be_choking_on_does_not_block_the_rest() {
    let choke =
        |call| if call < 10 { Err(SinkError::new(Retry::AFewTimes, "500")) } else { Ok(()) };
    let (queues, totals) = queue(choke);
    (1..=2).for_each(|total| queues[0].submit(window(total)));
    assert_eq!(totals.recv_deadline(after(20_000)), Ok(2));
    flush(&queues, after(20_000));
    assert_eq!(counts(&queues[0]), [1, 10, 1, 0]);
}

/// A queue whose sink is inside its first call until the sender is dropped.
fn stuck_queue() -> ([Queue; 1], Receiver<i64>, Sender<()>) {
    let ((release, gate), (entered, has_entered)) = (unbounded::<()>(), unbounded());
    let (queues, totals) = queue(move |_| {
        let _ = (entered.send(()), gate.recv());
        Ok(())
    });
    queues[0].submit(window(1));
    has_entered.recv().unwrap();
    (queues, totals, release)
}

#[test]
fn the_windows_behind_a_stuck_sink_are_merged_and_keep_their_total() {
    let (queues, totals, release) = stuck_queue();
    let second = window(2);
    let bytes = second.shared_bytes();
    queues[0].submit(second);
    for total in 3..=100 {
        queues[0].submit(window(total));
        job_thread::run(|| ());
    }
    assert_eq!(bytes.strong_count(), 0, "the second window is still held as it came");
    assert_eq!(counts(&queues[0]), [0, 0, 0, 100]);
    drop(release);
    assert!(flush(&queues, after(20_000)));
    let totals = Vec::from_iter(totals.try_iter());
    assert!(totals.len() <= 8 && totals.iter().sum::<i64>() == 100 * 101 / 2, "{totals:?}");
    assert_eq!(counts(&queues[0]), [100, 0, 0, 0]);
}

#[test]
fn a_stuck_sink_does_not_hold_up_a_stop_whose_caller_frees_no_window() {
    let (queues, _totals, _release) = stuck_queue();
    let second = window(2);
    let bytes = second.shared_bytes();
    queues[0].submit(second);
    assert!(!stop(&queues, after(50)));
    assert_eq!(counts(&queues[0]), [0, 0, 2, 0]);
    drop(queues);
    assert_eq!(bytes.strong_count(), 1);
}

#[test]
fn a_sink_that_refuses_everything_does_not_drain_the_queue_at_once() {
    let wrong_address = SinkError::new(Retry::WithTheNext, "404");
    let (queues, _totals) = queue_for(Duration::from_secs(10), move |_| Err(wrong_address.clone()));
    (1..=3).for_each(|total| queues[0].submit(window(total)));
    let submitted = Instant::now();
    while counts(&queues[0])[2] < 3 {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(submitted.elapsed() >= Duration::from_millis(250 + 500));
}
