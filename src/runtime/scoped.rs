//! A parallel map whose tasks borrow from the caller.
//! Invariant: the call neither returns nor unwinds until every one of its tasks has been dropped.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::{Context, Step, Task};
use crate::error::Result;

struct Once<F>(Option<F>);

impl<F: FnOnce() -> Result<()> + Send> Task for Once<F> {
    fn step(&mut self) -> Result<Step> {
        self.0.take().map_or(Ok(()), |work| work())?;
        Ok(Step::Done)
    }
}

pub fn map<I: Send, T: Send>(
    context: &Arc<Context>,
    stage: &str,
    items: Vec<I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
    let work = &work;
    let tasks = items.into_iter().zip(&mut results).map(|(item, result)| {
        let task: Box<dyn Task + '_> = Box::new(Once(Some(move || work(item).map(|value| *result = Some(value)))));
        // SAFETY: only the lifetime changes. The job is done only once all its tasks have been dropped, and both
        // `wait` and the job's destructor block until then, while `work` and `results` are still alive.
        unsafe { std::mem::transmute::<Box<dyn Task + '_>, Box<dyn Task + 'static>>(task) }
    });
    context.launch(stage, tasks.collect()).wait()?;
    Ok(results.into_iter().flatten().collect())
}
