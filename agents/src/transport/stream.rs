//! A stream of bytes, cut into records: a mark, a length of 16 bits, and that many bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hetmr_kernels::Stopwatch;
use hetmr_schemas::protocol::host::SILENCE_MAX;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// No UTF-8 text holds it, so a record can be found among what a login shell prints.
const MARK: &[u8] = b"\xF5hmr";
const HEADER_BYTES: usize = MARK.len() + 2;

/// For `printf`: an empty record. Written to a command's standard input, it says that the process at
/// this end has ended, so that the far end need not wait for it to come back.
pub const PROCESS_ENDED: &str = r"\365hmr\0\0";
/// A caller gives up first, so that it is not still writing to a connection that is closed.
const CALLEE_SILENCE_MAX: Duration = SILENCE_MAX.saturating_add(Duration::from_secs(1));
const LINE_BYTES_MAX: u64 = 1024;

/// A connection that is not yet secured.
pub struct Stream {
    pub(super) reader: Reader,
    pub(super) writer: StreamHandle,
    /// How long it may be silent once it carries a link.
    pub(super) silence_max: Duration,
}

pub(super) struct Reader {
    source: BufReader<TimedReader>,
    /// Whether other programs may write to the stream too.
    pub is_shared: bool,
    _held: Option<OwnedFd>,
}

/// Closes a stream, or says why it has ended.
#[derive(Clone)]
pub struct StreamHandle {
    file: Arc<File>,
    end_reason: Arc<OnceLock<String>>,
    pub(super) record_bytes_max: usize,
}

struct TimedReader {
    file: Arc<File>,
    timeout: Duration,
    end_reason: Arc<OnceLock<String>>,
}

impl Stream {
    /// Over a network. Anything but a record ends it.
    pub fn tcp(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let file = Arc::new(File::from(OwnedFd::from(stream)));
        Ok(Self::new(Arc::clone(&file), file, false))
    }

    /// To a child that has the other end as its standard input and output.
    pub fn child(stream: UnixStream) -> Self {
        let file = Arc::new(File::from(OwnedFd::from(stream)));
        Self::new(Arc::clone(&file), file, true)
    }

    /// The same, over two pipes.
    pub fn pipes(input: OwnedFd, output: OwnedFd) -> Self {
        Self::new(Arc::new(input.into()), Arc::new(output.into()), true)
    }

    /// This process's standard input and output.
    pub fn stdio() -> io::Result<Self> {
        let (input, output) = (rustix::stdio::stdin(), rustix::stdio::stdout());
        Ok(Self::parent(
            input.try_clone_to_owned()?,
            output.try_clone_to_owned()?,
        ))
    }

    /// The far end of [`Self::child`]. It cannot connect again, so it waits out any silence.
    pub(crate) fn parent(input: OwnedFd, output: OwnedFd) -> Self {
        let mut stream = Self::pipes(input, output);
        // A write of this size is never split by that of a job which the login shell left running.
        stream.writer.record_bytes_max = rustix::pipe::PIPE_BUF - HEADER_BYTES;
        stream.silence_max = Duration::MAX;
        stream
    }

    /// Keeps `other` open for as long as this is read.
    pub(crate) fn holding(mut self, other: OwnedFd) -> Self {
        self.reader._held = Some(other);
        self
    }

    fn new(input: Arc<File>, output: Arc<File>, is_shared: bool) -> Self {
        let end_reason = Arc::default();
        let reader = TimedReader {
            file: input,
            timeout: Duration::from_secs(10),
            end_reason: Arc::clone(&end_reason),
        };
        Self {
            reader: Reader {
                source: BufReader::with_capacity(1 << 16, reader),
                is_shared,
                _held: None,
            },
            writer: StreamHandle {
                file: output,
                end_reason,
                record_bytes_max: u16::MAX.into(),
            },
            silence_max: CALLEE_SILENCE_MAX,
        }
    }

    /// It stays valid when the stream has gone to a router.
    pub fn handle(&self) -> StreamHandle {
        self.writer.clone()
    }

    /// How long a read may wait.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.reader.source.get_mut().timeout = timeout;
    }

    /// Skips to the end of the first of `words` to come, and says which it was.
    pub fn skip_to(&mut self, words: &[&[u8]]) -> io::Result<usize> {
        self.reader.skip_to(words)
    }

    /// The rest of a line of plain text, or the start of a long one.
    pub fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        ((&mut self.reader.source).take(LINE_BYTES_MAX)).read_until(b'\n', &mut line)?;
        Ok(String::from_utf8_lossy(&line).into())
    }

    /// For plain text before the first record.
    pub fn plain(&self) -> impl Write + use<> {
        Arc::clone(&self.writer.file)
    }

    pub(super) fn into_parts(mut self) -> (Reader, StreamHandle) {
        self.set_timeout(self.silence_max);
        (self.reader, self.writer)
    }
}

impl Reader {
    /// Refuses a record of more than `bytes_max` without reading it.
    pub fn record(&mut self, record: &mut Vec<u8>, bytes_max: usize) -> io::Result<()> {
        let (mut mark, mut length) = ([0; MARK.len()], [0; 2]);
        if self.is_shared {
            self.skip_to(&[MARK])?;
        } else {
            self.source.read_exact(&mut mark)?;
            if mark != MARK {
                return Err(io::Error::other(
                    "the other side does not use hetmr's protocol",
                ));
            }
        }
        self.source.read_exact(&mut length)?;
        match usize::from(u16::from_be_bytes(length)) {
            length if length > bytes_max => Err(io::Error::other("a record is too long")),
            length => {
                record.resize(length, 0);
                self.source.read_exact(record)
            }
        }
    }

    /// No word may hold its own first byte again.
    fn skip_to(&mut self, words: &[&[u8]]) -> io::Result<usize> {
        let (mut matched, mut byte) = (vec![0; words.len()], [0]);
        loop {
            self.source.read_exact(&mut byte)?;
            for (at, (word, matched)) in words.iter().zip(&mut matched).enumerate() {
                *matched = match byte[0] == word[*matched] {
                    true => *matched + 1,
                    false => usize::from(byte[0] == word[0]),
                };
                if *matched == word.len() {
                    return Ok(at);
                }
            }
        }
    }
}

impl StreamHandle {
    pub(super) fn record(&self, record: &[u8]) -> io::Result<()> {
        let length = u16::try_from(record.len()).map_err(io::Error::other)?;
        (&*self.file).write_all(&[MARK, &length.to_be_bytes(), record].concat())
    }

    /// Ends its reads, and its writes unless it is a pair of pipes. Says whether it was still open.
    pub fn close(&self, reason: &str) -> bool {
        let was_open = self.end_reason.set(reason.into()).is_ok();
        let _ = rustix::net::shutdown(&self.file, rustix::net::Shutdown::Both);
        was_open
    }

    /// Why it has ended, if it has.
    pub fn end_reason(&self) -> Option<&str> {
        self.end_reason.get().map(String::as_str)
    }
}

impl Read for TimedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (clock, slice) = (Stopwatch::start(), Timespec::try_from(Stopwatch::INTERVAL));
        let mut source = [PollFd::new(&self.file, PollFlags::IN)];
        while retry_on_intr(|| poll(&mut source, slice.as_ref().ok()))? == 0 {
            if self.end_reason.get().is_some() {
                return Ok(0);
            }
            if clock.elapsed() >= self.timeout {
                let reason = format!("no data was received for {} s", self.timeout.as_secs());
                return Err(io::Error::new(ErrorKind::TimedOut, reason));
            }
        }
        (&*self.file).read(buffer)
    }
}
