-- Edits main.yaml through Neovim's own client, and prints what happened as JSON.
local function wait(what, condition)
  assert(vim.wait(60000, condition, 20), "timed out waiting for " .. what)
end

local function line(number)
  return vim.api.nvim_buf_get_lines(0, number - 1, number, true)[1]
end

local function session()
  local seen = {}
  wait("a diagnostic", function() return #vim.diagnostic.get(0) > 0 end)
  local found = vim.diagnostic.get(0)[1]
  seen.message = found.message
  seen.underlined = line(found.lnum + 1):sub(found.col + 1, found.end_col)

  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.lsp.buf.code_action({ apply = true })
  wait("the quick fix", function() return #vim.diagnostic.get(0) == 0 end)

  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col + 3 })
  vim.lsp.buf.definition()
  wait("the jump", function() return vim.fn.line(".") ~= found.lnum + 1 end)
  seen.definition = line(vim.fn.line("."))

  vim.lsp.buf.rename("sign-off")
  wait("the rename", function() return line(3):find("sign%-off") ~= nil end)
  vim.cmd.write()

  local half = '    when: "$sign-off.'
  vim.api.nvim_buf_set_lines(0, -1, -1, true, { half })
  wait("the syntax error", function() return #vim.diagnostic.get(0) > 0 end)
  local reply = vim.lsp.get_clients()[1]:request_sync("textDocument/completion", {
    textDocument = { uri = vim.uri_from_bufnr(0) },
    position = { line = vim.fn.line("$") - 1, character = #half },
  }, 60000, 0)
  seen.completions = vim.tbl_map(function(item) return item.label end, reply.result)
  return seen
end

local ok, result = pcall(session)
io.stdout:write(vim.json.encode(ok and result or { error = result }))
vim.cmd("qall!")
