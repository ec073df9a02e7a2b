function square {
  %x = input f32[n]
  %squares = compute f32[n] (i) %x[i] * %x[i]
  return %squares
}

function total {
  %x = input f32[n]
  %total = compute f32[] () sum(i < n) %x[i]
  return %total
}
