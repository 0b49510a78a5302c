//! Labels for futures.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pin_project_lite::pin_project;

use super::Labels;
use crate::label_store::current::{self, Entered};
use crate::label_store::{Nested, OpenRequest, RequestId, Visit};
#[cfg(sampling)]
use crate::sources::awaits::{Polled, Watch};

/// Gives labels to any future. The outermost labelled future of a task is also the one that
/// [await profiles](crate::profile::Kind::Await) watch.
pub trait FutureExt: Future + Sized {
    /// Puts `labels` in force while it is polled or dropped, nested in those of whatever does that.
    ///
    /// If they include `route`, it is a *request* from now until it ends. All the samples of a slow
    /// request get the label `slow=true`.
    fn with_labels(self, labels: impl Into<Labels>) -> WithLabels<Self> {
        let mut labels = labels.into();
        let request = current::begin_request(&mut labels.0);
        WithLabels::new(self, labels).ending(request)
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
        WithLabels::new(self, Labels::current())
    }

    /// Has [await profiles](crate::profile::Kind::Await) watch a task that needs no labels.
    ///
    /// ```
    /// use pilotlight::labels::FutureExt;
    ///
    /// # async fn refresh_prices() {}
    /// # async fn start() {
    /// tokio::spawn(refresh_prices().watched());
    /// # }
    /// ```
    fn watched(self) -> WithLabels<Self> {
        self.with_labels(Labels::default())
    }
}

impl<F: Future> FutureExt for F {}

pin_project! {
    /// The future of [`FutureExt::with_labels`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless they are polled"]
    pub struct WithLabels<F> {
        // `None` only while it is dropped.
        #[pin]
        inner: Option<F>,
        state: State,
        watch: Watch,
        // If it is a request itself, until it ends.
        open: Option<OpenRequest>,
    }

    impl<F> PinnedDrop for WithLabels<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let work = current::work();
            let _request = work.enter_request(this.state.request.or(work.request()));
            let _entered = this.state.enter();
            this.inner.set(None);
        }
    }
}

/// Where there is no sampler, nothing is watched.
#[cfg(not(sampling))]
#[derive(Debug, Default)]
struct Watch {}

type PollFn<F, T> = fn(Pin<&mut F>, &mut Context<'_>) -> Poll<T>;

struct State {
    own: Labels,
    /// The request that it is, or is part of.
    request: Option<RequestId>,
    nested: Nested,
    /// The spans whose guards it holds across an `await`.
    spans: Vec<Visit>,
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.own.fmt(f)
    }
}

impl<F> WithLabels<F> {
    pub(super) fn new(inner: F, own: Labels) -> Self {
        Self {
            inner: Some(inner),
            state: State {
                request: own.0.request,
                own,
                nested: Nested::default(),
                spans: Vec::new(),
            },
            watch: Watch::default(),
            open: None,
        }
    }

    /// Has `request` end when this does.
    pub(super) fn ending(mut self, request: Option<OpenRequest>) -> Self {
        self.open = request;
        self
    }

    #[cfg(feature = "tower")]
    pub(super) fn inner(&self) -> Option<&F> {
        self.inner.as_ref()
    }

    /// Runs `poll` with the labels in force. A span that it leaves entered is taken off the thread
    /// until the next time, unless this is a future that has ended.
    #[inline(always)]
    pub(super) fn poll_inner<T>(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        is_stream: bool,
        poll: PollFn<F, T>,
    ) -> Poll<T> {
        let this = self.project();
        let Some(inner) = this.inner.as_pin_mut() else { return Poll::Pending };
        let work = current::work();
        let _poll = work.enter_poll();
        let _request = work.enter_request(this.state.request.or(work.request()));
        let (entered, spans) = this.state.enter();
        #[cfg(sampling)]
        let polled = match this.watch.is_needed(context.waker()) {
            true => poll_watched(this.watch, inner, context, is_stream, poll),
            false => poll(inner, context),
        };
        #[cfg(not(sampling))]
        let polled = poll(inner, context);
        if polled.is_pending() || is_stream {
            entered.suspend(spans);
        } else {
            *this.open = None;
        }
        polled
    }
}

#[cfg(sampling)]
#[inline(never)]
fn poll_watched<F, T>(
    watch: &mut Watch,
    mut inner: Pin<&mut F>,
    context: &mut Context<'_>,
    is_stream: bool,
    poll: PollFn<F, T>,
) -> Poll<T> {
    // So the future keeps a frame of its own, and its name in a build with no debug info.
    let (poll, mut polled) = (std::hint::black_box(poll), Poll::Pending);
    watch.poll(context.waker(), &mut |waker: &Waker| {
        polled = poll(inner.as_mut(), &mut Context::from_waker(waker));
        match polled {
            Poll::Pending => Polled::Pending,
            Poll::Ready(_) if is_stream => Polled::Item,
            Poll::Ready(_) => Polled::Done,
        }
    });
    polled
}

impl State {
    #[inline(always)]
    fn enter(&mut self) -> (Entered<'_>, &mut Vec<Visit>) {
        let entered = Entered::new(&mut self.own.0, Some(&mut self.nested));
        if !self.spans.is_empty() {
            current::resume(&mut self.spans);
        }
        (entered, &mut self.spans)
    }
}

impl<F: Future> Future for WithLabels<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        self.poll_inner(context, false, F::poll)
    }
}
