(* OCaml 5 runs each effect handler's body on a stack of a few hundred bytes, which it grows. *)
let rec fibonacci n = if n < 2 then n else fibonacci (n - 1) + fibonacci (n - 2)

let () =
  let sum = ref 0 in
  for _ = 1 to 6000 do
    Effect.Deep.try_with (fun () -> sum := !sum + fibonacci 20) () { effc = (fun _ -> None) }
  done;
  print_int !sum
