//! A stream of bytes, cut into records: a mark, a length of 16 bits, and that many bytes.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use hetmr_kernels::Stopwatch;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// No UTF-8 text holds it, so a record can be found among what a login shell prints.
const MARK: &[u8] = b"\xF5hmr";
const HEADER_BYTES: usize = MARK.len() + 2;

/// A connection that is not yet secured.
pub struct Stream {
    pub(super) reader: Reader,
    pub(super) writer: Writer,
}

pub(super) struct Reader {
    source: BufReader<TimedReader>,
    /// Whether other programs may write to the stream too.
    shared: bool,
}

#[derive(Clone)]
pub(super) struct Writer {
    file: Arc<File>,
    pub record_bytes_max: usize,
}

struct TimedReader(Arc<File>, Duration);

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

    /// The other end of that.
    pub fn stdio() -> io::Result<Self> {
        let own = |fd: OwnedFd| Arc::new(File::from(fd));
        let input = own(io::stdin().as_fd().try_clone_to_owned()?);
        let output = own(io::stdout().as_fd().try_clone_to_owned()?);
        let mut stream = Self::new(input, output, true);
        // A write of this size is never split by that of a job which the login shell left running.
        stream.writer.record_bytes_max = rustix::pipe::PIPE_BUF - HEADER_BYTES;
        Ok(stream)
    }

    fn new(input: Arc<File>, output: Arc<File>, shared: bool) -> Self {
        let reader = TimedReader(input, Duration::from_secs(10));
        Self {
            reader: Reader {
                source: BufReader::with_capacity(1 << 16, reader),
                shared,
            },
            writer: Writer {
                file: output,
                record_bytes_max: u16::MAX.into(),
            },
        }
    }

    /// How long a read may wait.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.reader.set_timeout(timeout);
    }

    /// Skips to the end of the first of `words` to come, and says which it was.
    pub fn skip_to(&mut self, words: &[&[u8]]) -> io::Result<usize> {
        self.reader.skip_to(words)
    }

    /// For plain text before the first record.
    pub fn plain(&self) -> impl Write + use<> {
        Arc::clone(&self.writer.file)
    }
}

impl Reader {
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.source.get_mut().1 = timeout;
    }

    /// Refuses a record of more than `bytes_max` without reading it.
    pub fn record(&mut self, record: &mut Vec<u8>, bytes_max: usize) -> io::Result<()> {
        let (mut mark, mut length) = ([0; MARK.len()], [0; 2]);
        if self.shared {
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

impl Writer {
    pub fn record(&self, record: &[u8]) -> io::Result<()> {
        let length = u16::try_from(record.len()).map_err(io::Error::other)?;
        (&*self.file).write_all(&[MARK, &length.to_be_bytes(), record].concat())
    }

    /// Ends reads and writes that are under way, unless the stream is a pair of pipes.
    pub fn shutdown(&self) {
        let _ = rustix::net::shutdown(&self.file, rustix::net::Shutdown::Both);
    }
}

impl Read for TimedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (clock, slice) = (Stopwatch::start(), Timespec::try_from(Stopwatch::INTERVAL));
        let mut source = [PollFd::new(&self.0, PollFlags::IN)];
        while retry_on_intr(|| poll(&mut source, slice.as_ref().ok()))? == 0 {
            if clock.elapsed() >= self.1 {
                let reason = format!("no data was received for {} s", self.1.as_secs());
                return Err(io::Error::new(ErrorKind::TimedOut, reason));
            }
        }
        (&*self.0).read(buffer)
    }
}
