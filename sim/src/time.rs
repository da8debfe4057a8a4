//! Waits that work on either executor: tokio, or [csilab's own](crate::executor).

use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::Either;

use crate::executor::{self, Timer};

/// Waits this long from now.
pub fn sleep(time: Duration) -> Sleep {
    Sleep(match executor::now() {
        Some(now) => Either::Left(Timer::at(now.saturating_add(time))),
        None => Either::Right(Box::pin(tokio::time::sleep(time))),
    })
}

/// The future of [`sleep`].
#[derive(Debug)]
#[must_use = "it waits only if it is awaited"]
pub struct Sleep(Either<Timer, Pin<Box<tokio::time::Sleep>>>);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(context)
    }
}

/// A [`timeout`] has run out.
#[derive(Debug, thiserror::Error)]
#[error("the time is up")]
pub struct Elapsed;

/// Gives `future` this long. It wins a tie.
pub async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Elapsed> {
    match futures_util::future::select(pin!(future), sleep(limit)).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right(_) => Err(Elapsed),
    }
}
