//! HTTP bodies: written from chunks without a copy, and read up to a limit.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tower::BoxError;

use super::Compression;

/// A peer may declare any length, so only this much is set aside before the bytes arrive.
const MAX_PREALLOCATION: usize = 4 << 20;
const DISCARD_FOR: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Body {
    chunks: std::vec::IntoIter<Bytes>,
    trailers: Option<HeaderMap>,
}

impl Body {
    pub fn new(chunks: Vec<Bytes>) -> Self {
        Self { chunks: chunks.into_iter(), trailers: None }
    }

    pub fn with_trailers(self, trailers: HeaderMap) -> Self {
        Self { trailers: Some(trailers), ..self }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let frame = self.chunks.next().map(Frame::data).or_else(|| self.trailers.take().map(Frame::trailers));
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.chunks.len() == 0 && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.trailers {
            None => SizeHint::with_exact(self.chunks.as_slice().iter().map(|chunk| chunk.len() as u64).sum()),
            Some(_) => SizeHint::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the compression {0:?} is not supported; use gzip, zstd or none")]
    UnknownCompression(String),
    #[error("{0}")]
    Malformed(String),
    #[error("the body did not arrive whole: {}", super::explain(.0.as_ref()))]
    Interrupted(BoxError),
}

pub struct BodyReader<B> {
    body: B,
    unread: Bytes,
    trailers: Option<HeaderMap>,
}

impl<B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static> BodyReader<B> {
    pub fn new(body: B) -> Self {
        Self { body, unread: Bytes::new(), trailers: None }
    }

    /// The whole body, decompressed as `headers` say. `limit` holds both before and after that.
    pub async fn content(&mut self, headers: &HeaderMap, limit: usize) -> Result<Vec<u8>, BodyError> {
        let compression = Compression::of_header(headers.get(http::header::CONTENT_ENCODING))?;
        let declared = usize::try_from(self.body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > limit {
            return Err(BodyError::TooLarge(limit));
        }
        let content = self.take(limit, declared).await?;
        if self.has_more().await? {
            return Err(BodyError::TooLarge(limit));
        }
        compression.decompress(content, limit)
    }

    /// The next `length` bytes, or fewer if the body ends first. They are always copied, so that
    /// the size of their allocation is known and no connection's buffer is kept alive.
    pub(super) async fn take(&mut self, length: usize, expected: usize) -> Result<Vec<u8>, BodyError> {
        let mut content = Vec::with_capacity(expected.min(MAX_PREALLOCATION));
        while content.len() < length && self.has_more().await? {
            let count = self.unread.len().min(length - content.len());
            content.extend_from_slice(&self.unread[..count]);
            self.unread.advance(count);
            if self.unread.is_empty() {
                // Lets the connection reuse its buffer for the next read.
                self.unread = Bytes::new();
            }
        }
        Ok(content)
    }

    pub(super) async fn has_more(&mut self) -> Result<bool, BodyError> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            match frame.map_err(|error| BodyError::Interrupted(error.into()))?.into_data() {
                Ok(data) => self.unread = data,
                Err(frame) => self.trailers = frame.into_trailers().ok(),
            }
        }
        Ok(true)
    }

    /// Known once the body has been read to its end.
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.trailers.as_ref()
    }

    /// Reads on for a while in the background. Many clients look for the reply only once they have
    /// sent everything, and would take a closed connection for a fault worth retrying.
    pub fn discard(mut self) {
        if !self.body.is_end_stream() {
            let drain = async move { while self.body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
            tokio::spawn(tokio::time::timeout(DISCARD_FOR, drain));
        }
    }
}
