//! Labels for synchronous code.

use super::Labels;
use crate::label_store::Nested;
use crate::label_store::current::{self, Entered};

/// Runs `work` with `labels` nested in those that are in force.
///
/// It labels only what `work` does before it returns. A future that `work` makes needs
/// [`with_labels`](super::FutureExt::with_labels).
pub fn scope<T>(labels: impl Into<Labels>, work: impl FnOnce() -> T) -> T {
    let (mut own, mut nested) = (labels.into(), Nested::default());
    let _request = own.0.request.map(|request| current::work().enter_request(Some(request)));
    let _entered = Entered::new(&mut own.0, Some(&mut nested));
    work()
}

/// Wraps `work` so that it runs with the labels that are in force now, on whichever thread.
/// They replace that thread's own, which in a work-stealing pool are another job's.
///
/// ```
/// use pilotlight::labels::{self, Labels};
///
/// labels::scope([("tenant", "acme")], || {
///     // Or `tokio::task::spawn_blocking`, or `rayon::spawn`.
///     let thread = std::thread::spawn(labels::inherit(Labels::current));
///     assert_eq!(thread.join().unwrap().get("tenant"), Some("acme"));
/// });
/// ```
pub fn inherit<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let mut labels = Labels::current();
    move || {
        let _request = current::work().enter_request(labels.0.request);
        let _entered = Entered::new(&mut labels.0, None);
        work()
    }
}
