"""The floor: python-telegram-bot as it comes, one model call a message, and nothing stored."""

import sys

import aiohttp
from telegram.ext import ApplicationBuilder, MessageHandler, filters


class Floor:
    def __init__(self, model_url):
        self.url, self.session = f"{model_url}/chat/completions", None

    async def answer(self, update, context):
        self.session = self.session or aiohttp.ClientSession()
        question = {"model": "any", "messages": [{"role": "user", "content": update.message.text}]}
        async with self.session.post(self.url, json=question) as response:
            await response.read()
        await context.bot.send_message(update.message.chat_id, f"echo: {update.message.text}")


if __name__ == "__main__":
    token, telegram_url, model_url = sys.argv[1:]
    bot = ApplicationBuilder().token(token).base_url(telegram_url).concurrent_updates(True).build()
    bot.add_handler(MessageHandler(filters.TEXT, Floor(model_url).answer))
    bot.run_polling()
