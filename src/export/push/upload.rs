//! A request's body, which stops before its last bytes. Until those are sent the collector cannot have
//! the window, so a process that is killed while it connects or uploads leaves no doubt.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::sync::{mpsc, oneshot};

/// hyper queues 16 frames ahead of the socket, whatever their size.
const FRAME_BYTES: usize = 4 << 10;

/// Dropping it lets the last bytes go.
pub(super) type Hold = oneshot::Sender<()>;

pub(super) struct Upload {
    rest: Bytes,
    holds: mpsc::UnboundedSender<Hold>,
    release: Option<oneshot::Receiver<()>>,
}

impl Upload {
    pub(super) fn new(body: Bytes, holds: mpsc::UnboundedSender<Hold>) -> Self {
        Self { rest: body, holds, release: None }
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Self { rest, holds, release } = self.get_mut();
        if rest.is_empty() {
            return Poll::Ready(None);
        }
        if rest.len() <= FRAME_BYTES {
            // Nobody waits for a request that has been abandoned, so it must not arrive.
            if holds.is_closed() {
                return Poll::Ready(None);
            }
            let release = release.get_or_insert_with(|| {
                let (hold, release) = oneshot::channel();
                let _ = holds.send(hold);
                release
            });
            let _ = ready!(Pin::new(release).poll(context));
        }
        Poll::Ready(Some(Ok(Frame::data(rest.split_to(rest.len().min(FRAME_BYTES))))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}
