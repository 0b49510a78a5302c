//! Labels for futures.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use super::Labels;
use crate::label_store::current::{self, Entered};

/// Gives labels to any future.
pub trait FutureExt: Future + Sized {
    /// Puts `labels` in force during each poll, nested in those of whatever polls it.
    fn with_labels(self, labels: impl Into<Labels>) -> WithLabels<Self> {
        WithLabels { future: self, nesting: Nesting::new(labels.into()) }
    }

    /// Takes along the labels that are in force now, as into a task that is about to be spawned.
    ///
    /// ```
    /// use pilotlight::labels::FutureExt;
    ///
    /// # async fn send_receipt() {}
    /// # async fn handler() {
    /// tokio::spawn(send_receipt().with_current_labels());
    /// # }
    /// ```
    fn with_current_labels(self) -> WithLabels<Self> {
        self.with_labels(Labels::current())
    }
}

impl<F: Future> FutureExt for F {}

pin_project! {
    /// The future of [`FutureExt::with_labels`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub struct WithLabels<F> {
        #[pin]
        future: F,
        nesting: Nesting,
    }
}

impl<F: Future> Future for WithLabels<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _entered = this.nesting.enter();
        this.future.poll(context)
    }
}

/// Labels, and what came of nesting them last time. The outer ones seldom change between polls.
#[derive(Debug)]
struct Nesting {
    own: Labels,
    nested: Labels,
    /// The outer set, and the nested one that was made from it.
    made: Option<(usize, usize)>,
    held: [Labels; 2],
}

impl Nesting {
    fn new(own: Labels) -> Self {
        Self { own, nested: Labels::default(), made: None, held: Default::default() }
    }

    #[inline(always)]
    fn enter(&mut self) -> Entered<'_> {
        let (outer, outer_link) = current::peek();
        // A span that the last poll entered and did not leave comes back in place of `nested`.
        if self.made != Some((outer, self.nested.0.set_id())) {
            self.renew();
        }
        if self.own.0.link.is_some() | outer_link.is_some() | self.nested.0.link.is_some() {
            self.nested.0.link = self.own.0.link.or(outer_link);
        }
        Entered::new(&mut self.nested.0)
    }

    #[cold]
    fn renew(&mut self) {
        let outer = Labels::current();
        self.nested = outer.with(&self.own);
        self.made = Some((outer.0.set_id(), self.nested.0.set_id()));
        self.held = [outer, self.nested.clone()];
    }
}
