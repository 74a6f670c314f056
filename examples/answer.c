/* Answers one question, from C: answer_example MODEL QUESTION */
#include <isofuse/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: answer_example MODEL QUESTION\n", stderr);
    return 2;
  }
  const isofuse_generate_options options = {.size = sizeof options, .max_tokens = 200, .seed = 7};
  isofuse_model* model = NULL;
  isofuse_chat* chat = NULL;
  isofuse_reply* reply = NULL;

  isofuse_error* error = isofuse_model_load(argv[1], NULL, &model);
  if (!error) error = isofuse_chat_start(model, NULL, &chat);
  if (!error) error = isofuse_chat_send(chat, "user", argv[2], &options, &reply);
  if (!error) {
    while (isofuse_reply_next(reply)) {
      fputs(isofuse_reply_piece(reply, NULL), stdout);
      fflush(stdout);
    }
    putchar('\n');
    error = isofuse_reply_error(reply);
  }

  const int status = error ? 1 : 0;
  if (error) fprintf(stderr, "%s\n", isofuse_error_message(error));
  isofuse_error_free(error);
  isofuse_reply_free(reply);
  isofuse_chat_free(chat);
  isofuse_model_free(model);
  return status;
}
