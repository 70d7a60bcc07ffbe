//! Results for async code. A thread of the query's own does the waiting, so any executor will do.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::{Context, Poll, Waker};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use super::{Canceller, ResultKind, Rows};
use crate::error::{Result, error};
use crate::profile::Profile;
use crate::runtime::InProcess;

/// The batches that may wait for the reader, so that the two threads seldom have to wake each other.
const BATCHES_AHEAD: usize = 4;

/// The result of [`Query::run_async`](crate::Query::run_async): a [`Stream`](futures_core::Stream) of Arrow batches,
/// none of them empty, that ends after an error.
///
/// The query runs only a little ahead of its reader. Dropping the stream stops it, and does not wait for that.
#[derive(Debug)]
pub struct BatchStream {
    kind: ResultKind,
    schema: SchemaRef,
    profile: Option<Box<Profile>>,
    inbox: InProcess<Inbox>,
}

enum Message {
    Started(ResultKind, SchemaRef),
    Batch(RecordBatch),
    Ended(Box<Profile>),
}

#[derive(Debug)]
struct Inbox {
    messages: Mutex<Receiver<Result<Message>>>,
    reader: Arc<Mutex<Option<Waker>>>,
    canceller: Canceller,
}

struct Outbox {
    messages: SyncSender<Result<Message>>,
    reader: WakeOnDrop,
}

/// Dropped after the sender, so that the reader then finds the channel closed.
struct WakeOnDrop(Arc<Mutex<Option<Waker>>>);

impl BatchStream {
    /// `canceller` stops what `run` starts.
    pub(super) async fn start(
        canceller: Canceller,
        run: impl FnOnce() -> Result<Rows> + Send + 'static,
    ) -> Result<Self> {
        let ((sender, receiver), reader) = (sync_channel(BATCHES_AHEAD), Arc::default());
        let outbox = Outbox { messages: sender, reader: WakeOnDrop(Arc::clone(&reader)) };
        let thread = std::thread::Builder::new().name("evenkeel-async".to_owned()).spawn(move || outbox.relay(run()));
        thread.map_err(|cause| error!(Io, "cannot start a thread: {cause}"))?;
        let inbox = InProcess::new(Inbox { messages: receiver.into(), reader, canceller });
        match poll_fn(|context| inbox.get()?.poll(context)).await? {
            Some(Message::Started(kind, schema)) => Ok(Self { kind, schema, profile: None, inbox }),
            _ => Err(error!(Internal, "internal error, please report it: a query's thread ended unheard")),
        }
    }

    /// Whether the statement was a query, an EXPLAIN or a command.
    pub fn kind(&self) -> ResultKind {
        self.kind
    }

    /// The names and types of the columns.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// What the statement did, once the stream has ended.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_deref()
    }

    /// The next batch, or `None` at the end. If the future is dropped, no batch is lost.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        poll_fn(|context| self.poll_batch(context)).await
    }

    fn poll_batch(&mut self, context: &Context) -> Poll<Result<Option<RecordBatch>>> {
        self.inbox.get()?.poll(context).map_ok(|message| match message? {
            Message::Batch(batch) => Some(batch),
            Message::Ended(profile) => {
                self.profile = Some(profile);
                None
            }
            Message::Started(..) => unreachable!("a query starts once"),
        })
    }
}

impl futures_core::Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.poll_batch(context).map(Result::transpose)
    }
}

impl Inbox {
    fn poll(&self, context: &Context) -> Poll<Result<Option<Message>>> {
        // Left before looking, so that a message sent meanwhile wakes the reader.
        *self.reader.lock() = Some(context.waker().clone());
        match self.messages.lock().try_recv() {
            Ok(message) => Poll::Ready(message.map(Some)),
            Err(TryRecvError::Disconnected) => Poll::Ready(Ok(None)),
            Err(TryRecvError::Empty) => Poll::Pending,
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}

impl Outbox {
    /// `None` if the statement did not start, or its reader went away.
    fn relay(self, rows: Result<Rows>) -> Option<()> {
        let mut rows = rows.map_err(|error| self.send(Err(error))).ok()?;
        self.send(Ok(Message::Started(rows.kind(), rows.schema())))?;
        rows.by_ref().try_for_each(|batch| self.send(batch.map(Message::Batch)))?;
        self.send(Ok(Message::Ended(rows.profile().into())))
    }

    fn send(&self, message: Result<Message>) -> Option<()> {
        self.messages.send(message).ok().map(|()| self.reader.wake())
    }
}

impl WakeOnDrop {
    fn wake(&self) {
        let waker = self.0.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.wake();
    }
}
