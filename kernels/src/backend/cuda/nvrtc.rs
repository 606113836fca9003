//! NVRTC, the compiler in a library. It is no part of the driver, and needs neither that nor a GPU.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::Library;

use super::install::HOW_TO_GET;
use crate::Error;

type Program = *mut c_void;
type Names = *const *const c_char;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Content = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// What to compile for: a compute capability times ten.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Machine code.
    Cubin(c_int),
    /// PTX, which a driver compiles for that card or any later one.
    Ptx(c_int),
}

/// A loaded NVRTC. It stays loaded, so its functions stay valid.
pub struct Nvrtc {
    /// As the driver counts: 12040 for 12.4.
    version: c_int,
    targets: Vec<c_int>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Names,
        Names,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Names) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (Size, Content),
    ptx: (Size, Content),
    cubin: (Size, Content),
}

impl Nvrtc {
    /// The first of `libraries` whose code this card and driver can run.
    pub fn for_card(
        libraries: &[PathBuf],
        [major, minor]: [u32; 2],
        driver: c_int,
    ) -> Result<(Self, Target), Error> {
        Self::first(libraries, |nvrtc| {
            nvrtc.target((10 * major + minor) as c_int, driver)
        })
    }

    /// The first of `libraries`, and a target that is quick to compile for and lacks no feature.
    pub fn for_checking(libraries: &[PathBuf]) -> Result<(Self, Target), Error> {
        Self::first(libraries, |nvrtc| {
            let newest = nvrtc.targets.iter().max().copied().map(Target::Ptx);
            newest.ok_or_else(|| "knows no GPU".into())
        })
    }

    fn first(
        libraries: &[PathBuf],
        target: impl Fn(&Self) -> Result<Target, String>,
    ) -> Result<(Self, Target), Error> {
        let mut lacks = Vec::new();
        for path in libraries {
            match Self::load(path).map(|nvrtc| (target(&nvrtc), nvrtc)) {
                Ok((Ok(target), nvrtc)) => return Ok((nvrtc, target)),
                Ok((Err(lack), nvrtc)) => {
                    lacks.push(format!("{nvrtc} ({}) {lack}", path.display()))
                }
                // A bare name is only a guess at what the system's loader knows.
                Err(_) if !path.is_absolute() => {}
                Err(error) => {
                    let cause = std::error::Error::source(&error).unwrap_or(&error);
                    lacks.push(format!("{} does not load ({cause})", path.display()));
                }
            }
        }
        let lack = if lacks.is_empty() {
            "none was found".into()
        } else {
            lacks.join(", and ")
        };
        Err(Error::Ineligible(format!(
            "a kernel needs NVRTC on GPUs, and {lack}: {HOW_TO_GET}"
        )))
    }

    fn target(&self, card: c_int, driver: c_int) -> Result<Target, String> {
        let older = || {
            self.targets
                .iter()
                .copied()
                .filter(|target| *target <= card)
        };
        let split = |number: c_int| [number / 10, number % 10].map(c_int::unsigned_abs);
        let cubin = older().filter(|&target| super::is_compatible(split(target), split(card)));
        match (cubin.max(), older().max()) {
            (_, None) => Err("no longer compiles for so old a card".into()),
            // A cubin loads on any driver of its major version.
            (Some(target), _) if self.version / 1000 <= driver / 1000 => Ok(Target::Cubin(target)),
            (_, Some(target)) if self.version <= driver => Ok(Target::Ptx(target)),
            _ => Err("is newer than the driver".into()),
        }
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: NVRTC's initialisers ask nothing of us. Each function has the type that nvrtc.h
        // has given it since 11.2, and the pointers are to as many integers as they write.
        unsafe {
            let library = Library::new(path)?;
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                *library.get("nvrtcVersion")?;
            let count: unsafe extern "C" fn(*mut c_int) -> c_int =
                *library.get("nvrtcGetNumSupportedArchs")?;
            let list: unsafe extern "C" fn(*mut c_int) -> c_int =
                *library.get("nvrtcGetSupportedArchs")?;
            let (mut major, mut minor, mut length) = (0, 0, 0);
            version(&mut major, &mut minor);
            let mut targets = Vec::new();
            if count(&mut length) == 0 && length > 0 {
                targets.resize(length as usize, 0);
                list(targets.as_mut_ptr());
            }
            let output = |name: &str| {
                let size = *library.get(format!("nvrtcGet{name}Size"))?;
                Ok::<_, libloading::Error>((size, *library.get(format!("nvrtcGet{name}"))?))
            };
            let nvrtc = Self {
                version: 1000 * major + 10 * minor,
                targets,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: output("ProgramLog")?,
                ptx: output("PTX")?,
                cubin: output("CUBIN")?,
            };
            // It opens its builtins by bare name, which finds them only once they are loaded.
            let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
            std::mem::forget((library, Library::new(builtins)));
            Ok(nvrtc)
        }
    }

    /// The code, if `text` compiles, and the log. PTX ends with a zero.
    pub fn compile(&self, text: &str, target: Target, flags: &[&str]) -> (Option<Vec<u8>>, String) {
        let c_string = |text: &str| CString::new(text).unwrap_or_default();
        let (text, arch) = (c_string(text), format!("-arch={target}"));
        let flags: Vec<_> = flags
            .iter()
            .copied()
            .chain([&*arch])
            .map(c_string)
            .collect();
        let pointers: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();
        let output = match target {
            Target::Cubin(_) => self.cubin,
            Target::Ptx(_) => self.ptx,
        };
        // SAFETY: the strings outlive the program, which is used only after it was made and until
        // it is destroyed. Each buffer has the size that NVRTC asked for.
        unsafe {
            let mut program = null_mut();
            if (self.create)(&mut program, text.as_ptr(), null(), 0, null(), null()) != 0 {
                return (None, "it could not begin a program".into());
            }
            let status = (self.compile)(program, pointers.len() as c_int, pointers.as_ptr());
            let fetch = |(size, content): (Size, Content)| {
                let mut length = 0;
                size(program, &mut length);
                let mut bytes = vec![0; length];
                (length > 0 && content(program, bytes.as_mut_ptr()) == 0).then_some(bytes)
            };
            let log = fetch(self.log).unwrap_or_default();
            let code = (status == 0).then(|| fetch(output)).flatten();
            (self.destroy)(&mut program);
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
            (code, log.to_string_lossy().into_owned())
        }
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "NVRTC {}.{}",
            self.version / 1000,
            self.version % 1000 / 10
        )
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Cubin(target) => write!(f, "sm_{target}"),
            Target::Ptx(target) => write!(f, "compute_{target}"),
        }
    }
}
