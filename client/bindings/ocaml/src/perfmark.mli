(** Markers for perfctl.

    {[ Perfmark.window "parse" (fun () -> parse text) ]}

    Windows belong to OS threads. A tag is any string, read as UTF-8; a NUL in
    it becomes the two characters [\0]. No marker allocates or raises. *)

val window : string -> (unit -> 'a) -> 'a
(** [window tag f] is [f ()], run in a window. If [f] raises, the window closes
    and the exception goes on with its backtrace. *)

val start : string -> unit
(** Opens a window on this thread. The caller must reach {!finish} on every
    path. *)

val finish : string -> unit
(** Closes this thread's innermost open window with that tag. *)

val point : string -> unit
(** Counts an event. *)

val label : string -> unit
(** Names this thread in reports. *)

val load_error : string option
(** Why libperfmark.so could not be loaded, in which case the markers do
    nothing. *)
