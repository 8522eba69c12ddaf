let measure name f =
  for _ = 1 to 100 do
    Perfmark.window name (fun () -> ignore (Sys.opaque_identity (f ())))
  done

let () =
  let items = List.init 10_000 (fun i -> i * 7919 mod 10_007) in
  measure "List.sort" (fun () -> List.sort compare items);
  measure "Array.sort" (fun () -> Array.sort compare (Array.of_list items))
