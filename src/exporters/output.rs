//! A file or stream that is written to off the runtime's threads, one payload at a time.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::pipeline::delivery::{Failure, Receipt};

type Write = dyn FnMut(&[u8]) -> io::Result<()> + Send;

pub struct Output(Arc<Mutex<Write>>);

impl Output {
    pub fn new(write: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(write)))
    }

    pub async fn write(&self, payload: Vec<Bytes>) -> Result<Receipt, Failure> {
        let write = self.0.clone();
        match tokio::task::spawn_blocking(move || write.lock()(&payload.concat()))
            .await
            .unwrap_or_else(|error| Err(error.into()))
        {
            Ok(()) => Ok(Receipt::default()),
            // The reader has gone for good, whereas a full disk may be cleared.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Err(Failure::Permanent(error.to_string()))
            }
            Err(error) => Err(Failure::retryable(error.to_string())),
        }
    }
}
