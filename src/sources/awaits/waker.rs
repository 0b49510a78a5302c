//! The two wakers that a watched future is polled with. Both are only lent, so that a poll changes no
//! reference count, and their tables tell a labelled future that one around it is watching already.

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;
use std::task::{RawWaker, RawWakerVTable, Waker};

use super::replacing;
use super::task::Task;

/// The data is that of an `Arc<Task>`.
static OF_TASK: RawWakerVTable =
    RawWakerVTable::new(clone_task, wake_task, wake_task_by_ref, drop_task);

/// The data points to a `&dyn OnClone`. No such waker is ever owned, so none is woken by value or dropped.
static OF_HOOK: RawWakerVTable = RawWakerVTable::new(clone_hook, |_| (), wake_hook, |_| ());

#[inline]
pub(super) fn is_ours(waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &OF_TASK) || ptr::eq(waker.vtable(), &OF_HOOK)
}

pub(super) fn of_task(task: Arc<Task>) -> Waker {
    // SAFETY: the data is what the table expects, and the waker owns its reference.
    unsafe { Waker::new(Arc::into_raw(task).cast(), &OF_TASK) }
}

/// Lends a waker of which [`of_task`] would be a clone.
#[inline]
pub(super) fn lend_task<T>(task: &Arc<Task>, borrower: impl FnOnce(&Waker) -> T) -> T {
    // SAFETY: the data is what the table expects. The waker is not dropped, and `task` outlives it.
    borrower(&ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(task).cast(), &OF_TASK) }))
}

/// Makes the clones of a lent waker. No clone [will wake](Waker::will_wake) the same as the lent one, so
/// a future that has a waker already takes another.
pub(super) trait OnClone: Sync {
    fn on_clone(&self) -> Waker;
}

pub(super) fn lend_hook<T>(hook: &dyn OnClone, borrower: impl FnOnce(&Waker) -> T) -> T {
    // SAFETY: the data is what the table expects. The borrower cannot keep or own the waker, so `hook`
    // outlives it, and the hook may be called from any thread.
    borrower(&ManuallyDrop::new(unsafe { Waker::new((&raw const hook).cast(), &OF_HOOK) }))
}

unsafe fn clone_task(task: *const ()) -> RawWaker {
    // SAFETY: the waker that is being cloned keeps the `Arc` alive.
    unsafe { Arc::increment_strong_count(task.cast::<Task>()) };
    RawWaker::new(task, &OF_TASK)
}

unsafe fn wake_task(task: *const ()) {
    // SAFETY: a waker that is woken by value owns a reference.
    let task = unsafe { Arc::from_raw(task.cast::<Task>()) };
    if replacing::is_replaced(&task, None) { task.executor.wake_by_ref() } else { task.wake(None) }
}

unsafe fn wake_task_by_ref(task: *const ()) {
    // SAFETY: the waker keeps the `Arc` alive.
    unsafe { &*task.cast::<Task>() }.wake(None);
}

unsafe fn drop_task(task: *const ()) {
    // SAFETY: a waker that is dropped owns a reference.
    unsafe { Arc::decrement_strong_count(task.cast::<Task>()) };
}

unsafe fn clone_hook(hook: *const ()) -> RawWaker {
    // SAFETY: `lend_hook` has not returned.
    let clone = ManuallyDrop::new(unsafe { *hook.cast::<&dyn OnClone>() }.on_clone());
    RawWaker::new(clone.data(), clone.vtable())
}

unsafe fn wake_hook(hook: *const ()) {
    // SAFETY: `lend_hook` has not returned.
    unsafe { *hook.cast::<&dyn OnClone>() }.on_clone().wake_by_ref();
}
