//! A value that one thread replaces and others pick up when it suits them.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Latest<T>(Mutex<Arc<T>>);

impl<T> Latest<T> {
    pub fn new(value: T) -> Latest<T> {
        Latest(Mutex::new(Arc::new(value)))
    }

    pub fn get(&self) -> Arc<T> {
        self.0.lock().clone()
    }

    pub fn set(&self, value: T) {
        // The old value may be large, and is dropped after the lock is released.
        let _old = std::mem::replace(&mut *self.0.lock(), Arc::new(value));
    }

    /// The value, unless it is the one that `seen` holds. `seen` then holds it.
    pub fn news(&self, seen: &mut Option<Arc<T>>) -> Option<Arc<T>> {
        let current = self.get();
        let is_old = seen.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &current));
        (!is_old).then(|| seen.insert(current).clone())
    }
}
