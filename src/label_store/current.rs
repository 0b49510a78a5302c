//! The labels that are in force on this thread.
//!
//! While no span is entered, the thread holds them *directly*. To enter other labels is to swap them
//! in, and to leave is to swap back, so a poll takes no lock and changes no reference count.
//!
//! The first span moves them to the base of the thread's [`Stack`]. Spans, scopes and polls are then
//! its entries, until it is empty again. Either way, nothing that ends out of order can harm memory.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::lock::Lock;
use super::raw::{Link, Nested, RawLabels};
use super::registry::Set;
use super::requests::OpenRequest;
use super::slots::{DISCARD, Slot};
use super::span::{Source, Span, ThreadStack, Visit};
use super::stack::Stack;
use super::work::Work;

thread_local! {
    /// It has no destructor, so it is there while the thread is torn down.
    static CURRENT: Current = const {
        Current {
            direct: Cell::new(None),
            set: Cell::new(ManuallyDrop::new(None)),
            link: Cell::new(Link::NONE),
            slot: Cell::new(None),
            stack: RefCell::new(ManuallyDrop::new(None)),
            scopes: Cell::new(0),
        }
    };
    static CLEANUP: Cleanup = const { Cleanup };
}

struct Current {
    /// The thread's slot, while `set` and `link` are what is in force.
    direct: Cell<Option<&'static Slot>>,
    set: Cell<ManuallyDrop<Option<Arc<Set>>>>,
    link: Cell<Link>,
    /// `None` until the thread first enters labels.
    slot: Cell<Option<&'static Slot>>,
    stack: RefCell<ManuallyDrop<Option<ThreadStack>>>,
    /// The scopes that have been put on the stack.
    scopes: Cell<u64>,
}

impl Current {
    /// With the work in a closure, `LocalKey::with` is not inlined into a poll.
    #[inline(always)]
    fn get() -> &'static Self {
        // SAFETY: it lasts as long as its thread, and is not `Sync`, so no reference can leave that.
        unsafe { &*CURRENT.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    fn with_direct<T>(&self, read: impl FnOnce(&RawLabels) -> T) -> T {
        let set = ManuallyDrop::into_inner(self.set.take());
        let labels = RawLabels { set, link: self.link.get(), request: None };
        let result = read(&labels);
        self.set.set(ManuallyDrop::new(labels.set));
        result
    }

    /// Puts `labels` in force directly, and leaves in their place those that were.
    #[inline(always)]
    fn swap(&self, slot: &Slot, labels: &mut RawLabels) {
        let has_links = labels.link.is_some() | self.link.get().is_some();
        // SAFETY: the thread holds the set until it shows another.
        unsafe { slot.show(labels, has_links) };
        let left = self.set.replace(ManuallyDrop::new(labels.set.take()));
        // What is replaced is `None`, so there is no need to look at it.
        mem::forget(mem::replace(&mut labels.set, ManuallyDrop::into_inner(left)));
        if has_links {
            labels.link = self.link.replace(labels.link);
        }
    }

    fn slot(&self) -> &'static Slot {
        self.slot.get().unwrap_or_else(|| {
            watch_forks();
            let slot = CLEANUP.try_with(|_| Slot::claim_own()).unwrap_or(&DISCARD);
            self.slot.set(Some(slot));
            self.direct.set(Some(slot));
            slot
        })
    }

    fn is_stacked(&self) -> bool {
        self.direct.get().is_none() && self.slot.get().is_some()
    }

    /// Does nothing once the thread is being torn down, or if an allocator traces from within.
    fn with_spans<T>(&self, work: impl FnOnce(&ThreadStack) -> T) -> Option<T> {
        if std::ptr::eq(self.slot(), &DISCARD) {
            return None;
        }
        let mut stack = self.stack.try_borrow_mut().ok()?;
        Some(work(stack.get_or_insert_with(|| Arc::new(Lock::new(Stack::new())))))
    }

    /// Goes back to holding the labels directly if `work` leaves the stack empty.
    fn with_stack<T>(&self, work: impl FnOnce(&mut Stack<Source>) -> T) -> Option<T> {
        self.with_spans(|stack| {
            let mut stack = stack.lock().filter(|_| self.is_stacked())?;
            let result = work(&mut stack);
            if stack.len() == 0 {
                self.unstack(&mut stack);
            }
            Some(result)
        })?
    }

    fn unstack(&self, stack: &mut Stack<Source>) {
        self.swap(self.slot(), &mut stack.detach());
        self.direct.set(self.slot.get());
    }

    fn enter_span(&self, visit: Visit, is_new: bool) {
        self.with_spans(|stack| {
            if let Some(slot) = self.direct.get() {
                let mut stack = stack.lock()?;
                let set = ManuallyDrop::into_inner(self.set.take());
                stack.swap_base(&mut RawLabels { set, link: self.link.take(), request: None });
                stack.attach(slot);
                self.direct.set(None);
            }
            visit.enter(stack, is_new);
            Some(())
        });
    }
}

pub(crate) fn get() -> RawLabels {
    let current = Current::get();
    let labels = match current.is_stacked() {
        true => current.with_stack(|stack| stack.top().clone()).unwrap_or_default(),
        false => current.with_direct(RawLabels::clone),
    };
    RawLabels { request: current.slot.get().and_then(|slot| slot.work.request()), ..labels }
}

#[inline(always)]
pub(crate) fn work() -> &'static Work {
    #[cold]
    fn first_slot() -> &'static Slot {
        Current::get().slot()
    }
    &Current::get().slot.get().unwrap_or_else(first_slot).work
}

/// Makes `labels` those of a new request if they have a route, unless they are part of one already: they
/// were taken from it, or it is in force and has the same route.
#[inline]
pub(crate) fn begin_request(labels: &mut RawLabels) -> Option<OpenRequest> {
    let route = labels.route().filter(|_| labels.request.is_none())?;
    labels.request = work().request().filter(|outer| outer.is_under_way_on(route));
    let request = labels.request.is_none().then(|| OpenRequest::begin(route))??;
    labels.request = Some(request.0);
    Some(request)
}

/// Keeps labels in force until it is dropped, by a panic too.
pub(crate) struct Entered<'a> {
    /// Holds the outer labels meanwhile, if they were swapped out.
    labels: &'a mut RawLabels,
    /// Its number on the stack, or zero if it was entered directly.
    scope: u64,
}

impl<'a> Entered<'a> {
    /// Nests `own` in what is in force, or with no place for the result, replaces that.
    #[inline(always)]
    pub(crate) fn new(own: &'a mut RawLabels, nested: Option<&'a mut Nested>) -> Self {
        let current = Current::get();
        let Some(slot) = current.direct.get().or_else(first_use) else {
            return Self { scope: push_scope(own, nested), labels: own };
        };
        let (set, link) = current.with_direct(|outer| (outer.set_id(), outer.link));
        let labels = match nested {
            Some(nested) if set != 0 || link.is_some() => nested.of(set, link, get, own),
            _ => own,
        };
        current.swap(slot, labels);
        Self { labels, scope: 0 }
    }

    /// Leaves, and takes the spans that were entered meanwhile and still are off the thread.
    #[inline(always)]
    pub(crate) fn suspend(self, spans: &mut Vec<Visit>) {
        ManuallyDrop::new(self).leave(Some(spans));
    }

    #[inline(always)]
    fn leave(&mut self, spans: Option<&mut Vec<Visit>>) {
        let current = Current::get();
        match current.direct.get() {
            Some(slot) => current.swap(slot, self.labels),
            None => leave_stack(self.labels, self.scope, spans),
        };
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave(None);
    }
}

#[cold]
fn first_use() -> Option<&'static Slot> {
    let current = Current::get();
    (current.slot(), current.direct.get()).1
}

#[cold]
fn push_scope(own: &RawLabels, nested: Option<&mut Nested>) -> u64 {
    let current = Current::get();
    let scope = current.scopes.get() + 1;
    current.scopes.set(scope);
    current.with_stack(|stack| {
        let (outer, replaces) = (stack.top(), nested.is_none());
        let nested = nested.map(|it| it.of(outer.set_id(), outer.link, || outer.clone(), own));
        let in_force = nested.map_or(own, |nested| nested).clone();
        stack.push(Source::Scope(scope), own.clone(), replaces, in_force);
    });
    scope
}

#[cold]
fn leave_stack(labels: &mut RawLabels, scope: u64, mut spans: Option<&mut Vec<Visit>>) {
    let current = Current::get();
    current.with_stack(|stack| {
        let own = stack.find(|source| matches!(source, Source::Scope(id) if *id == scope));
        let Some(first_inner) = own.map(|own| own + 1).or((scope == 0).then_some(0)) else {
            return;
        };
        while let Some(spans) = spans.as_mut().filter(|_| stack.len() > first_inner) {
            if let Source::Span(visit) = stack.remove(stack.len() - 1) {
                spans.push(visit);
            }
        }
        match own {
            Some(place) => drop(stack.remove(place)),
            None => stack.swap_base(labels),
        }
    });
    for visit in spans.into_iter().flatten() {
        current.with_spans(|stack| visit.suspend(stack));
    }
}

/// Enters again what [`Entered::suspend`] took.
#[cold]
pub(crate) fn resume(spans: &mut Vec<Visit>) {
    spans.drain(..).rev().for_each(|it| Current::get().enter_span(it, false));
}

pub(crate) fn new_span(parent: Option<&Span>, own: RawLabels) -> Option<Arc<Span>> {
    Current::get().with_spans(|_| Span::new(parent, own))
}

pub(crate) fn add_to_span(span: &Arc<Span>, more: RawLabels) {
    Current::get().with_spans(|_| span.add(more));
}

pub(crate) fn link_of_span(span: &Span) -> Link {
    Current::get().with_spans(|_| span.link()).unwrap_or_default()
}

pub(crate) fn enter_span(visit: Visit) {
    Current::get().enter_span(visit, true);
}

pub(crate) fn exit_span(span: &Arc<Span>) {
    let current = Current::get();
    current.with_spans(|stack| span.exit(stack));
    current.with_stack(|_| ());
}

struct Cleanup;

impl Drop for Cleanup {
    fn drop(&mut self) {
        let current = Current::get();
        // No other thread may write to the slot once it is released.
        if let Some(stack) = ManuallyDrop::into_inner(current.stack.take())
            && let Some(mut stack) = stack.lock().filter(|_| current.is_stacked())
        {
            current.unstack(&mut stack);
        }
        let slot = current.slot.replace(Some(&DISCARD)).unwrap_or(&DISCARD);
        current.direct.set(Some(&DISCARD));
        current.swap(slot, &mut RawLabels::default());
        slot.release();
    }
}

/// Keeps labels working in forked children. Call it before making a set.
#[inline]
pub(crate) fn watch_forks() {
    #[cfg(sampling)]
    {
        use std::sync::atomic::AtomicBool;
        use std::sync::atomic::Ordering::Relaxed;

        use super::{lock, registry, slots};

        /// The other threads are gone, and this one has a new id. Allocates nothing.
        extern "C" fn in_child() {
            registry::after_fork();
            registry::READERS.0.store(0, Relaxed);
            lock::FORKS.fetch_add(1, Relaxed);
            slots::release_all();
            let current = Current::get();
            if current.slot.get().is_some_and(|slot| !std::ptr::eq(slot, &DISCARD)) {
                let slot = Slot::claim_own();
                current.slot.set(Some(slot));
                current.direct.set(current.direct.get().and(Some(slot)));
                // SAFETY: the thread holds the set until it shows another.
                current.with_direct(|labels| unsafe { slot.show(labels, true) });
                if current.is_stacked() {
                    current.with_stack(|stack| stack.attach(slot));
                }
            }
        }

        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Relaxed) && !WATCHING.swap(true, Relaxed) {
            let (before, in_parent) = (registry::before_fork, registry::after_fork);
            // SAFETY: the hooks run on the forking thread, and touch only what it has locked.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        }
    }
}
