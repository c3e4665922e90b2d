//! Misuse that must not compile.
//!
//! A forked closure cannot use its parent's worker:
//! ```compile_fail,E0277
//! trimtab_pool::Pool::new(2).run(|w| w.join(|_| (), |_| w.index()));
//! ```
//! A worker cannot outlive its call:
//! ```compile_fail,E0521
//! fn keep(_: &'static trimtab_pool::Worker) {}
//! trimtab_pool::Pool::new(2).run(|w| keep(w));
//! ```
//! Both sides of a join cannot change one variable:
//! ```compile_fail,E0499
//! let mut count = 0;
//! trimtab_pool::join(|| count += 1, || count += 1);
//! ```
//! An `Rc` cannot go into a join, or come out of one:
//! ```compile_fail,E0277
//! let shared = std::rc::Rc::new(0);
//! trimtab_pool::join(|| (), move || drop(shared));
//! ```
//! ```compile_fail,E0277
//! trimtab_pool::join(|| (), || std::rc::Rc::new(0));
//! ```
//! A scope's job cannot borrow from the scope's body:
//! ```compile_fail,E0373
//! trimtab_pool::scope(|s| {
//!     let local = 0;
//!     s.spawn(|_| assert_eq!(local, 0));
//! });
//! ```
//! A scope cannot be kept:
//! ```compile_fail,E0521
//! let mut kept = None;
//! trimtab_pool::scope(|s| kept = Some(s));
//! ```
//! A task cannot borrow its parent's locals:
//! ```compile_fail,E0597
//! trimtab_pool::cilk::block_on(|tasks| async move {
//!     let local = 0;
//!     let borrowed = &local;
//!     tasks.spawn(async move { *borrowed }).await.await
//! });
//! ```
//! A task cannot hold a lock across a spawn, after which it may be on another thread:
//! ```compile_fail
//! let lock = &std::sync::Mutex::new(0);
//! trimtab_pool::cilk::block_on(|tasks| async move {
//!     let _guard = lock.lock();
//!     tasks.spawn(async {}).await;
//! });
//! ```
//! A spawn that never started cannot outlive what it borrows:
//! ```compile_fail,E0597
//! let _spawn;
//! let text = String::new();
//! let borrowed = &text;
//! _spawn = trimtab_pool::cilk::block_on(|tasks| async move { tasks.spawn(async move { borrowed.len() }) });
//! ```
//! A loop cannot share a `Cell`, or change what it captures:
//! ```compile_fail,E0599
//! use trimtab_pool::prelude::*;
//! [std::cell::Cell::new(0)].par_iter().for_each(|cell| cell.set(1));
//! ```
//! ```compile_fail,E0594
//! use trimtab_pool::prelude::*;
//! let mut total = 0;
//! (0..9).into_par_iter().for_each(|i| total += i);
//! ```
//! The traits that begin a loop are sealed:
//! ```compile_fail,E0277
//! struct Bytes(&'static [u8]);
//! impl trimtab_pool::prelude::IntoParallelIterator for Bytes {
//!     type Item = &'static u8;
//!     type Source = &'static [u8];
//!     fn into_par_iter(self) -> trimtab_pool::ParIter<'static, Self::Item, Self::Source> {
//!         unimplemented!()
//!     }
//! }
//! ```
//! A graph cannot outlive what its tasks borrow:
//! ```compile_fail,E0597
//! let mut graph = trimtab_pool::Graph::new();
//! {
//!     let local = 0;
//!     graph.add("task", 1, || assert_eq!(local, 0));
//! }
//! graph.run();
//! ```
