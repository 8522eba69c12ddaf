(* The commands of tests/e2e/test_ocaml.py, in the line protocol of
   tests/e2e/harness/workload.py. *)

external thread_id : unit -> int = "meters_thread_id" [@@noalloc]
external cpu_ns : unit -> int = "meters_cpu_ns" [@@noalloc]
external faults : unit -> int = "meters_faults" [@@noalloc]

let sprintf = Printf.sprintf

let burn duration_us =
  let first = cpu_ns () in
  while cpu_ns () - first < duration_us * 1000 do
    ignore (Sys.opaque_identity (List.init 1000 succ))
  done

let spin threads windows duration_us =
  let results = Array.make threads "" in
  let work number =
    Perfmark.label (sprintf "worker %d" number);
    let spent = ref 0 in
    for _ = 1 to windows do
      Perfmark.window "job" (fun () ->
          let first = cpu_ns () in
          burn duration_us;
          Thread.delay 0.001;
          spent := !spent + cpu_ns () - first)
    done;
    results.(number) <-
      sprintf {|{"id": %d, "cpu_ns": %d}|} (thread_id ()) !spent
  in
  List.iter Thread.join (List.init threads (Thread.create work));
  sprintf "[%s]" (String.concat ", " (Array.to_list results))

let text hex =
  let byte i = Char.chr (int_of_string ("0x" ^ String.sub hex (2 * i) 2)) in
  let tag = String.init (String.length hex / 2) byte in
  Perfmark.window tag (fun () -> Perfmark.point tag);
  "null"

let cross () =
  Perfmark.start "crossing";
  Thread.join (Thread.create Perfmark.finish "crossing");
  "null"

let[@inline never] origin () = if Sys.opaque_identity true then raise Not_found

let exits () =
  Printexc.record_backtrace true;
  let value = Perfmark.window "value" (fun () -> 1) in
  (try Perfmark.window "notrace" (fun () -> raise_notrace Exit) with Exit -> ());
  let backtrace =
    try
      Perfmark.window "outer" (fun () -> Perfmark.window "raise" origin);
      ""
    with Not_found -> Printexc.get_backtrace ()
  in
  sprintf {|{"value": %d, "backtrace": %S}|} value backtrace

(* Each run fills more fresh memory than the last. *)
let runs count =
  let kept = ref [] in
  let run number =
    Perfmark.window "fill" (fun () ->
        let first = faults () in
        kept := Bytes.make ((number + 1) * 200_000) 'x' :: !kept;
        faults () - first)
  in
  sprintf "[%s]" (String.concat ", " (List.map string_of_int (List.init count run)))

let empties count =
  let words = Gc.minor_words () and first = cpu_ns () in
  for _ = 1 to count do
    Perfmark.window "empty" ignore
  done;
  let spent = cpu_ns () - first and allocated = Gc.minor_words () -. words in
  sprintf {|{"cpu_ns": %d, "allocated": %.0f}|} spent allocated

let obey line =
  match String.split_on_char ' ' line with
  | [ "load_error" ] ->
    Option.fold ~none:"null" ~some:(sprintf "%S") Perfmark.load_error
  | [ "spin"; threads; windows; duration_us ] ->
    spin (int_of_string threads) (int_of_string windows) (int_of_string duration_us)
  | [ "text"; hex ] -> text hex
  | [ "cross" ] -> cross ()
  | [ "exits" ] -> exits ()
  | [ "runs"; count ] -> runs (int_of_string count)
  | [ "empties"; count ] -> empties (int_of_string count)
  | _ -> failwith line

let () =
  print_endline "ready";
  try
    while true do
      print_endline (obey (read_line ()))
    done
  with End_of_file -> ()
