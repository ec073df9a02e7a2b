# passes: trim
function main {
  %x = input f32[b, n]
  %y = input f32[16]
  %flat = compute f32[b*n] (i) exp(%x[i // n, i % n])
  %rows = compute f32[b, n] (i, j) %flat[n*i + j] + 1.0
  %last = compute f32[b] (i) if(0 < n, %rows[i, n - 1], 0.0)
  %squares = compute f32[16] (i) %y[i] * %y[i]
  %odd = compute f32[8] (i) %squares[2*i + 1]
  %checked = compute f32[16] (i) if(%y[i] < 0.0, fail(f32, "negative"), %y[i])
  %first = compute f32[] () %checked[0]
  return %last, %odd, %first
}
# gives:
# function main {
#   symbol b
#   symbol n
#   %x = input f32[b, n]
#   %y = input f32[16]
#   %flat = compute f32[b*min(n, 1)] (i)
#       exp(%x[i // min(n, 1) + max(n - 1, 0) // n, max(n - 1, 0) % n])
#   %rows = compute f32[b, min(n, 1)] (i, j) %flat[i*min(n, 1) + j] + 1.0
#   %last = compute f32[b] (i) if(0 < n, %rows[i, 0], 0.0)
#   %squares = compute f32[8] (i) %y[2*i + 1] * %y[2*i + 1]
#   %odd = compute f32[8] (i) %squares[i]
#   %checked = compute f32[16] (i) if(%y[i] < 0.0, fail(f32, "negative"), %y[i])
#   %first = compute f32[] () %checked[0]
#   return %last, %odd, %first
# }
