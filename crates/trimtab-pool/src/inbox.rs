//! Work that reaches a pool from outside its workers' deques.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::job::JobRef;
use crate::sync::lock;

/// Tells the live scopes apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ScopeId(pub(crate) usize);

/// The counts are copies for looking without the lock. They carry no data, so they are `Relaxed`.
#[derive(Default)]
pub(crate) struct Inbox {
    queues: Mutex<Queues>,
    calls: AtomicUsize,
    spawned: AtomicUsize,
}

#[derive(Default)]
struct Queues {
    /// Of `Pool::run`. Each has a waiting caller, so they are few.
    calls: VecDeque<JobRef>,
    spawned: VecDeque<(ScopeId, JobRef)>,
    /// The workers that take calls and nothing else, and so are not woken for work in general.
    listeners: Vec<usize>,
}

impl Inbox {
    fn change<R>(&self, change: impl FnOnce(&mut Queues) -> R) -> R {
        let mut queues = lock(&self.queues);
        let result = change(&mut queues);
        self.calls.store(queues.calls.len(), Relaxed);
        self.spawned.store(queues.spawned.len(), Relaxed);
        result
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.calls.load(Relaxed) > 0
    }

    pub(crate) fn has_work(&self) -> bool {
        self.has_calls() || self.spawned.load(Relaxed) > 0
    }

    /// Returns the listeners, whom the caller must notify.
    pub(crate) fn add_call(&self, job: JobRef) -> Vec<usize> {
        self.change(|queues| {
            queues.calls.push_back(job);
            queues.listeners.clone()
        })
    }

    pub(crate) fn add_spawned(&self, scope: ScopeId, job: JobRef) {
        self.change(|queues| queues.spawned.push_back((scope, job)));
    }

    pub(crate) fn take_call(&self) -> Option<JobRef> {
        self.has_calls().then(|| self.change(|queues| queues.calls.pop_front()))?
    }

    /// Calls come first. That starves no scope, whose owner fetches its jobs.
    pub(crate) fn take_any(&self) -> Option<JobRef> {
        let take =
            |queues: &mut Queues| queues.calls.pop_front().or_else(|| Some(queues.spawned.pop_front()?.1));
        self.has_work().then(|| self.change(take))?
    }

    pub(crate) fn take_all_of(&self, scope: ScopeId) -> Vec<JobRef> {
        let mut taken = Vec::new();
        self.change(|queues| {
            queues.spawned.retain(|&(owner, job)| {
                taken.extend((owner == scope).then_some(job));
                owner != scope
            });
        });
        taken
    }

    pub(crate) fn add_listener(&self, worker: usize) {
        lock(&self.queues).listeners.push(worker);
    }

    pub(crate) fn remove_listener(&self, worker: usize) {
        lock(&self.queues).listeners.retain(|&listener| listener != worker);
    }
}
