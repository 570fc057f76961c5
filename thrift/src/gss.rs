//! Kerberos through the system's GSS-API library, loaded at run time so that one binary runs everywhere.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

use crate::Error;

const LIBRARIES: [&str; 2] = ["libgssapi_krb5.so.2", "libgssapi.so.3"];
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const HOST_BASED_SERVICE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";
const MUTUAL: u32 = 2;
const SEQUENCE_CONFIDENTIALITY_INTEGRITY: u32 = 8 | 16 | 32;
const CONTINUE_NEEDED: u32 = 1;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

/// The signatures of RFC 2744.
#[rustfmt::skip]
struct Api {
    import_name: unsafe extern "C" fn(&mut u32, &Buffer, &Oid, &mut Handle) -> u32,
    release_name: unsafe extern "C" fn(&mut u32, &mut Handle) -> u32,
    init: unsafe extern "C" fn(&mut u32, Handle, &mut Handle, Handle, &Oid, u32, u32, Handle, &Buffer, Handle, &mut Buffer, Handle, Handle) -> u32,
    delete: unsafe extern "C" fn(&mut u32, &mut Handle, Handle) -> u32,
    wrap: unsafe extern "C" fn(&mut u32, Handle, i32, u32, &Buffer, Handle, &mut Buffer) -> u32,
    unwrap: unsafe extern "C" fn(&mut u32, Handle, &Buffer, &mut Buffer, Handle, Handle) -> u32,
    release_buffer: unsafe extern "C" fn(&mut u32, &mut Buffer) -> u32,
    display_status: unsafe extern "C" fn(&mut u32, u32, i32, Handle, &mut u32, &mut Buffer) -> u32,
    _library: Library,
}

// SAFETY: each symbol is given the signature that the standard fixes, and the library is never unloaded.
static API: LazyLock<Option<Api>> = LazyLock::new(|| unsafe {
    let library = LIBRARIES.iter().find_map(|name| Library::new(*name).ok())?;
    Some(Api {
        import_name: *library.get("gss_import_name").ok()?,
        release_name: *library.get("gss_release_name").ok()?,
        init: *library.get("gss_init_sec_context").ok()?,
        delete: *library.get("gss_delete_sec_context").ok()?,
        wrap: *library.get("gss_wrap").ok()?,
        unwrap: *library.get("gss_unwrap").ok()?,
        release_buffer: *library.get("gss_release_buffer").ok()?,
        display_status: *library.get("gss_display_status").ok()?,
        _library: library,
    })
});

fn buffer(bytes: &[u8]) -> Buffer {
    Buffer { length: bytes.len(), value: bytes.as_ptr() }
}

fn oid(bytes: &'static [u8]) -> Oid {
    Oid { length: bytes.len() as u32, elements: bytes.as_ptr() }
}

impl Api {
    /// Makes a call that fills a buffer. Gives its status and a copy of the buffer.
    fn fill(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
        let (mut minor, mut output) = (0, Buffer { length: 0, value: null() });
        let major = call(&mut minor, &mut output);
        if output.value.is_null() {
            return (major, minor, Vec::new());
        }
        // SAFETY: the library gave a buffer of this length, which is ours to release.
        unsafe {
            let bytes = std::slice::from_raw_parts(output.value, output.length).to_vec();
            (self.release_buffer)(&mut 0, &mut output);
            (major, minor, bytes)
        }
    }

    fn checked(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> Result<(u32, Vec<u8>), Error> {
        let (major, minor, bytes) = self.fill(call);
        if major >> 16 == 0 {
            return Ok((major, bytes));
        }
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        // SAFETY: every pointer is to a live local, or null where the standard allows it.
        let (.., text) = self
            .fill(|minor, output| unsafe { (self.display_status)(minor, status, kind, null_mut(), &mut 0, output) });
        Err(explain(String::from_utf8_lossy(&text).trim_end_matches('\0')))
    }
}

fn explain(reason: &str) -> Error {
    let lower = reason.to_lowercase();
    Error::Login(match () {
        _ if lower.contains("expired") => "your Kerberos ticket has expired; run kinit again".to_owned(),
        _ if lower.contains("no kerberos credentials")
            || lower.contains("credentials cache")
            || lower.contains("cannot find mechanisms to negotiate")
            || lower.contains("no credentials") =>
        {
            "there is no Kerberos ticket; run kinit first".to_owned()
        }
        _ if lower.contains("not found in kerberos database") => {
            format!("{reason}; check ;principal= and the host name in the URL")
        }
        _ => format!("Kerberos failed: {reason}; check klist and krb5.conf"),
    })
}

pub(crate) struct Context {
    api: &'static Api,
    name: Handle,
    handle: Handle,
    for_http: bool,
    pub(crate) established: bool,
}

// SAFETY: the handles belong to this value alone, and the library keeps no thread's state in them.
unsafe impl Send for Context {}

impl Context {
    /// Starts a login as the holder of the ticket cache, and gives its first token. This may wait for the KDC.
    pub(crate) async fn start(principal: &str, host: &str, for_http: bool) -> Result<(Context, Vec<u8>), Error> {
        // For `_HOST` the library finds the host's canonical name, as it is configured to.
        let (name, kind) = match principal.split_once("/_HOST") {
            Some((service, _)) => (format!("{service}@{host}"), HOST_BASED_SERVICE),
            None => (principal.to_owned(), PRINCIPAL_NAME),
        };
        let first_step = move || {
            let missing =
                || Error::Login(format!("Kerberos needs {}; install krb5-libs or libgssapi-krb5-2", LIBRARIES[0]));
            let api = API.as_ref().ok_or_else(missing)?;
            let mut context = Context { api, name: null_mut(), handle: null_mut(), for_http, established: false };
            // SAFETY: as in `checked`.
            api.checked(|minor, _| unsafe {
                (api.import_name)(minor, &buffer(name.as_bytes()), &oid(kind), &mut context.name)
            })?;
            let token = context.step(&[])?;
            Ok((context, token))
        };
        tokio::task::spawn_blocking(first_step).await.map_err(|_| Error::Cancelled)?
    }

    pub(crate) fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, Error> {
        // Over HTTP there is one step, and so no answer to check.
        let (mechanism, flags) =
            if self.for_http { (SPNEGO, 0) } else { (KERBEROS, MUTUAL | SEQUENCE_CONFIDENTIALITY_INTEGRITY) };
        let none = null_mut();
        // SAFETY: as in `checked`; the handles are this context's own.
        let (status, output) = self.api.checked(|minor, output| unsafe {
            (self.api.init)(
                minor,
                none,
                &mut self.handle,
                self.name,
                &oid(mechanism),
                flags,
                0,
                none,
                &buffer(token),
                none,
                output,
                none,
                none,
            )
        })?;
        self.established = status & CONTINUE_NEEDED == 0;
        Ok(output)
    }

    pub(crate) fn wrap(&mut self, bytes: &[u8], encrypt: bool) -> Result<Vec<u8>, Error> {
        // SAFETY: as in `step`.
        let wrapped = self.api.checked(|minor, output| unsafe {
            (self.api.wrap)(minor, self.handle, encrypt.into(), 0, &buffer(bytes), null_mut(), output)
        });
        Ok(wrapped?.1)
    }

    pub(crate) fn unwrap(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        // SAFETY: as in `step`.
        let unwrapped = self.api.checked(|minor, output| unsafe {
            (self.api.unwrap)(minor, self.handle, &buffer(bytes), output, null_mut(), null_mut())
        });
        Ok(unwrapped?.1)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: both calls accept a null handle, and nothing uses them afterwards.
        unsafe {
            (self.api.delete)(&mut 0, &mut self.handle, null_mut());
            (self.api.release_name)(&mut 0, &mut self.name);
        }
    }
}
