external load : unit -> string option = "perfmark_ocaml_load"
external start : string -> unit = "perfmark_ocaml_start" [@@noalloc]
external finish : string -> unit = "perfmark_ocaml_end" [@@noalloc]
external point : string -> unit = "perfmark_ocaml_point" [@@noalloc]
external label : string -> unit = "perfmark_ocaml_label" [@@noalloc]
external reraise : exn -> 'a = "%reraise"

let load_error = load ()

(* Unlike Fun.protect, this allocates nothing, so in native code no signal
   handler can raise between a marker and the exception handler. *)
let window tag f =
  start tag;
  match f () with
  | result ->
    finish tag;
    result
  | exception failure ->
    finish tag;
    reraise failure
