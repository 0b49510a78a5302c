//! A channel between the agent's threads, and from the host's to them.
//!
//! A few messages a second need only a lock. The lock-free channels of the standard library and of
//! crossbeam add some 20 kB of code to the user's program for each type of message.

use std::collections::VecDeque;
use std::sync::Arc;
pub(crate) use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError};
use std::time::{Duration, Instant};

use super::monitor::Monitor;

struct State<T> {
    messages: VecDeque<T>,
    senders: usize,
    receivers: usize,
}

struct Shared<T> {
    state: Monitor<State<T>>,
    /// In a forked child the lock may be held for good, so an end that is dropped there does nothing.
    process: u32,
}

pub(crate) struct Sender<T>(Arc<Shared<T>>);
pub(crate) struct Receiver<T>(Arc<Shared<T>>);

/// Sending never waits.
pub(crate) fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let state = Monitor::new(State { messages: VecDeque::new(), senders: 1, receivers: 1 });
    let shared = Arc::new(Shared { state, process: std::process::id() });
    (Sender(shared.clone()), Receiver(shared))
}

impl<T> Sender<T> {
    pub(crate) fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.state.update(|state| match state.receivers {
            0 => Err(SendError(message)),
            _ => {
                state.messages.push_back(message);
                Ok(())
            }
        })
    }

    /// How many messages have not been received.
    pub(crate) fn len(&self) -> usize {
        self.0.state.lock().messages.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Receiver<T> {
    pub(crate) fn try_recv(&self) -> Result<T, TryRecvError> {
        let mut state = self.0.state.lock();
        let lack =
            if state.senders == 0 { TryRecvError::Disconnected } else { TryRecvError::Empty };
        state.messages.pop_front().ok_or(lack)
    }

    pub(crate) fn recv(&self) -> Result<T, RecvError> {
        self.wait(None).map_err(|_| RecvError)
    }

    pub(crate) fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.wait(Some(deadline))
    }

    pub(crate) fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.wait(Instant::now().checked_add(timeout))
    }

    fn wait(&self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        let mut state =
            self.0.state.wait(deadline, |it| !it.messages.is_empty() || it.senders == 0);
        let lack = if state.senders == 0 {
            RecvTimeoutError::Disconnected
        } else {
            RecvTimeoutError::Timeout
        };
        state.messages.pop_front().ok_or(lack)
    }

    /// Until the last sender has gone.
    pub(crate) fn iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.recv().ok())
    }

    pub(crate) fn try_iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.try_recv().ok())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.state.lock().messages.len()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.state.lock().senders += 1;
        Self(self.0.clone())
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        self.0.state.lock().receivers += 1;
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    #[inline(never)]
    fn drop(&mut self) {
        if self.0.process == std::process::id() {
            self.0.state.update(|state| state.senders -= 1);
        }
    }
}

impl<T> Drop for Receiver<T> {
    /// A message that nobody will read is dropped now, since it may hold a sender that someone waits on.
    #[inline(never)]
    fn drop(&mut self) {
        if self.0.process == std::process::id() {
            let mut state = self.0.state.lock();
            state.receivers -= 1;
            let unread = (state.receivers == 0).then(|| std::mem::take(&mut state.messages));
            drop(state);
            drop(unread);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_come_in_order_and_outlast_their_sender() {
        let (sender, receiver) = unbounded();
        assert_eq!(receiver.recv_timeout(Duration::ZERO), Err(RecvTimeoutError::Timeout));
        std::thread::spawn(move || (0..1000).try_for_each(|number| sender.clone().send(number)));
        assert!(receiver.iter().eq(0..1000));
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
    }

    #[test]
    fn a_request_that_is_never_read_closes_its_answer() {
        let ((requests, requested), (reply, answer)) = (unbounded(), unbounded::<()>());
        assert!(requests.send(reply).is_ok());
        drop(requested);
        assert_eq!(answer.recv(), Err(RecvError));
        assert!(requests.send(unbounded().0).is_err());
    }
}
